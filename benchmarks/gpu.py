"""Speed on a GPU, beside Anemoi's default transformer in the same run.

python benchmarks/gpu.py FOLDER [--rehearse]

All fields are synthetic. FOLDER needs about 10 GB. `--rehearse` shrinks every grid and model, to try this on a CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from statistics import median

import torch
from anemoi_peer import AnemoiPeer
from synthetic import cell_centres, make_run, write_series

import tcw_plugin
from tcw_plugin.config.reading import read_config
from tcw_plugin.grid.grid import Grid

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NAMES = read_config("bench-1p4").data.wanted
ANEMOI_BATCH = 2


def seconds(job) -> float:
    began = time.perf_counter()
    job()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def bench(*arguments: object) -> dict:
    """In a process of its own, so that its peak memory is its own. A store is streamed, however small."""
    command = [Path(sys.executable).with_name("tcw"), "bench", *map(str, arguments)]
    return json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | {"TCW_MEMORY": "0"}).stdout
    )


def time_anemoi(grid: Grid, **size: int) -> tuple[float, float]:
    """Milliseconds per training sample, and per forecast step. Neither reads data, which favours Anemoi."""
    model = AnemoiPeer(grid, len(NAMES), **size).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    states = torch.randn(ANEMOI_BATCH, 2, len(NAMES), grid.size, device=DEVICE)

    def train() -> None:
        (model(states) - states[:, 0]).square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()

    training = median(seconds(train) for _ in range(11))
    with torch.no_grad():
        return 1000 * training / ANEMOI_BATCH, 1000 * median(seconds(lambda: model(states[:1])) for _ in range(11))


def main(folder: Path, rehearse: bool) -> None:
    tiny = ["model.backbone={width: 16, depth: 1, heads: 2}"] * rehearse
    settings = [f"--set={each}" for each in tiny]
    a = cell_centres(8, 16) if rehearse else cell_centres(128, 256)
    b, c = (Grid.global_regular(15 if rehearse else spacing) for spacing in (0.25, 1.5))
    folder.mkdir(parents=True)

    tcw_plugin.prepare(write_series(folder / "a.grib", a, NAMES, range(64)), folder / "a.zarr")
    ours = bench("bench-1p4", folder / "a.zarr", *settings)
    training, step = time_anemoi(a, **({"width": 16, "depth": 1, "mesh": 4} if rehearse else {}))
    torch.cuda.empty_cache()
    print(f"On {ours['device']}")
    for label, key, theirs in (
        ("training, per sample", "training_ms_per_sample", training),
        ("forecast step, short job", "forecast_step_ms", step),
        ("forecast step, long job", "compiled_forecast_step_ms", step),
    ):
        if key in ours:
            print(f"A, {label}: {ours[key]:.1f} ms; Anemoi {theirs:.1f} ms; {theirs / ours[key]:.2f}x")
    print(f"A, training: {ours['training_memory_gib']:.1f} GiB, {ours['training_share_waiting_for_data']:.1%} waiting")

    shape = "x".join(map(str, b.shape))
    ours = bench("era5-0p25", "--no-training", "--shape", shape, *settings)
    print("B:", {key: value for key, value in ours.items() if key.endswith("step_ms")})
    run, given = make_run(folder / "b", "era5-0p25", b, NAMES, 6, *tiny)
    model = tcw_plugin.load(run)
    print(f"B, 10 days from GRIB to GRIB: {seconds(lambda: model.stream(given, '10d').write(folder / 'b.grib')):.1f} s")

    run, given = make_run(folder / "c", "era5-1p5", c, NAMES, 12, *tiny)
    frames = tcw_plugin.load(run).stream(given, "15d", members=50).frames
    print(f"1.5 degrees, 50 members for 15 days, to the host's memory: {seconds(lambda: deque(frames, 0)):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    main(**vars(parser.parse_args()))
