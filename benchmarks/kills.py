"""Kill `tcw train` with SIGKILL at random moments, and compare its end with an unbroken run's.

python benchmarks/kills.py [--kills 20]     one process; every other kill waits for a file to be half saved
python benchmarks/kills.py --ranks 2        under torchrun; each kill takes one rank
"""

import argparse
import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tcw_plugin.demo.writing import write_simulation

PROGRAMS = Path(sys.executable).parent
STEPS_PER_KILL = 20


def config(steps: int) -> dict:
    return {
        "model": {
            "embedding": {"size": 2},
            "backbone": {"width": 16, "depth": 2, "heads": 2, "tile": 4, "halo": 1, "drop_path": 0.1},
        },
        "training": {
            "max_steps": steps,
            "batch_size": 4,
            "validations": steps // 10,
            "validation_starts": 2,
            "stages": [{"share": 0.25, "rollout": 2}, {"share": 0.25, "members": 2}],
        },
    }


def start(folder: Path, name: str, ranks: int) -> subprocess.Popen:
    command = [PROGRAMS / "tcw", "train", "config.yaml", "simulated.grib", "--out", name]
    if ranks > 1:
        command = [
            PROGRAMS / "torchrun",
            f"--nproc-per-node={ranks}",
            "--master-addr=127.0.0.1",
            "--no-python",
            *command,
        ]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TCW_CACHE": str(folder / "cache"), "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def finish(folder: Path, name: str, ranks: int) -> str:
    job = start(folder, name, ranks)
    _, messages = job.communicate()
    if job.returncode:
        sys.exit(messages)
    return hashlib.sha256((folder / name / "model.safetensors").read_bytes()).hexdigest()[:16]


def temporaries(run: Path) -> list[str]:
    return [temporary.name[1:].rsplit(".", 2)[0] for temporary in run.glob(".*.partial")]


def kill_once(folder: Path, ranks: int, target: int, in_a_save: bool, rng: random.Random) -> bool:
    """Kill the job a random part of ten steps after the step `target`. True if a file was half saved."""
    job, step, times = start(folder, "broken", ranks), 0, [time.monotonic()]
    while step < target or len(times) < 3:
        if not (line := job.stderr.readline()):
            sys.exit("The run ended before it could be killed.")
        if found := re.match(r"Step (\d+):", line):
            step = int(found[1])
            times.append(time.monotonic())
    victim = rng.choice(psutil.Process(job.pid).children()) if ranks > 1 else job
    time.sleep(rng.random() * (times[-1] - times[-2]))
    while in_a_save and not temporaries(folder / "broken") and job.poll() is None:
        time.sleep(0.0002)
    victim.kill()
    killed = time.monotonic()
    job.communicate()
    left = temporaries(folder / "broken")
    print(f"after step {step}: ended in {time.monotonic() - killed:.1f} s", *(f"saving {x}" for x in left), sep=", ")
    return bool(left)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--ranks", type=int, default=1)
    arguments, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_simulation(folder / "simulated.grib", 20, spacing=15)
        (folder / "config.yaml").write_text(json.dumps(config(STEPS_PER_KILL * (arguments.kills + 3))))
        unbroken = finish(folder, "unbroken", arguments.ranks)
        kills = range(1, arguments.kills + 1)
        saving = sum(kill_once(folder, arguments.ranks, STEPS_PER_KILL * n, n % 2 == 0, rng) for n in kills)
        broken = finish(folder, "broken", arguments.ranks)
    print(f"{arguments.kills} kills, {saving} during a save. Checkpoint SHA-256: {broken}; unbroken: {unbroken}.")
    sys.exit(broken != unbroken)


if __name__ == "__main__":
    main()
