import pytest

from tcw_plugin.base import machine


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Puts this process, on a node of 128 cores, in the groups of a listing, with these files in them."""

    def enter(listing="", **files):
        (tmp_path / "own").write_text(listing)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(128), raising=False)
    for name in ("LOCAL_WORLD_SIZE", "SLURM_CPUS_PER_TASK", "SLURM_NTASKS_PER_NODE"):
        monkeypatch.delenv(name, raising=False)
    return enter


def test_a_limit_in_cgroups_of_version_1(cgroups):
    cgroups(
        "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n0::/\n",
        **{"memory/slurm/job_7/memory.limit_in_bytes": "4000\n"},
    )
    assert machine.machine_share() == 4000


def test_a_slurm_job_s_limit_is_shared_by_its_processes(cgroups, monkeypatch):
    cgroups(
        "0::/slurm/job_7/task_0\n", **{"slurm/job_7/task_0/memory.max": "max\n", "slurm/job_7/memory.max": "4000\n"}
    )
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert machine.machine_share() == 1000


@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, 128),
        ("0::/pod/box\n", {"pod/cpu.max": "650000 100000\n"}, 6),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        (
            "3:cpu,cpuacct:/box\n",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 128),
    ],
)
def test_a_container_s_quota_limits_the_cores(cgroups, listing, files, cores):
    cgroups(listing, **files)
    assert machine.cores() == cores


@pytest.mark.parametrize(
    ("allowed", "environment", "cores"),
    [
        (16, {}, 16),
        (64, {"LOCAL_WORLD_SIZE": 8}, 8),
        # srun, which may bind each task to its own cores, or all of them to the job's.
        (14, {"LOCAL_WORLD_SIZE": 8, "SLURM_NTASKS_PER_NODE": 8, "SLURM_CPUS_PER_TASK": 14}, 14),
        (112, {"LOCAL_WORLD_SIZE": 8, "SLURM_NTASKS_PER_NODE": 8, "SLURM_CPUS_PER_TASK": 14}, 14),
        # torchrun within one task.
        (128, {"LOCAL_WORLD_SIZE": 8, "SLURM_NTASKS_PER_NODE": 1, "SLURM_CPUS_PER_TASK": 96}, 12),
    ],
)
def test_a_process_counts_the_cores_that_it_was_given(cgroups, monkeypatch, allowed, environment, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(allowed))
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    assert machine.cores() == cores
