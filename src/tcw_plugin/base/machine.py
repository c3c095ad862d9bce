"""The cores and memory that this process was given, which on a cluster are far fewer than the node has."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GIB = 2**30

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Those that fall to each of the job's processes on this machine."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = min(_quotas(), default=math.inf)
    per_task = int(os.environ.get("SLURM_CPUS_PER_TASK", allowed))
    # A task of srun has its cores to itself. The processes that torchrun or tcw starts within one share them.
    if "SLURM_CPUS_PER_TASK" in os.environ and os.environ.get("SLURM_NTASKS_PER_NODE") == str(_processes()):
        return max(1, int(min(allowed, per_task, quota / _processes())))
    return max(1, int(min(allowed, per_task, quota) / _processes()))


def machine_share() -> float:
    """Bytes of the machine's memory that fall to each of the job's processes on it."""
    total = psutil.virtual_memory().total
    for group in _cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no container, or one without a limit
                total = min(total, int((group / name).read_text()))
    share = total / _processes()
    with suppress(AttributeError):  # `ulimit`, where the system has it
        limits = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_DATA, psutil.RLIMIT_AS))
        share = min([share, *(limit for limit in limits if limit > 0)])
    return share


def free_memory() -> float:
    """Bytes that this process could still take, if it had its share of the machine to itself."""
    return machine_share() - psutil.Process().memory_info().rss


def _processes() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _quotas() -> Iterator[float]:
    """In cores, as a container's `--cpus` sets them."""
    for group in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                if quota > 0:
                    yield quota / period


def _cgroups(controller: str) -> Iterator[Path]:
    """Of versions 2 and 1. SLURM sets its limits on one of the groups above the process's own."""
    memberships = _OWN_CGROUP.read_text() if _OWN_CGROUP.exists() else ""
    for controllers, own in re.findall(r"^\d+:(.*?):/(.*)$", memberships, re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            yield from (_CGROUPS / controllers / group for group in (Path(own), *Path(own).parents))
