"""Train on a store that is twice the size of a hard memory cap, and show the memory along the run. Linux only.

python benchmarks/memory.py [--cap 1.5] [--steps 3000]
"""

import argparse
import csv
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray

TCW = Path(sys.executable).with_name("tcw")
GIB = 2**30
LEVELS, LATITUDES, LONGITUDES = [250, 500, 700, 850], np.linspace(90, -90, 73), np.arange(0, 360, 2.5)
TIMES_PER_FILE = 500


def write_noise(folder: Path, size: float) -> int:
    """Winds that do not compress, in NetCDF files. Gives the bytes of one state."""
    shape = TIMES_PER_FILE, len(LEVELS), len(LATITUDES), len(LONGITUDES)
    rng, file_bytes = np.random.default_rng(0), 2 * 4 * int(np.prod(shape))
    folder.mkdir()
    for number in range(int(np.ceil(size / file_bytes))):
        hours = 6 * (number * TIMES_PER_FILE + np.arange(TIMES_PER_FILE))
        axes = {
            "time": np.datetime64("2000-01-01", "ns") + hours.astype("timedelta64[h]"),
            "level": ("level", LEVELS, {"units": "hPa"}),
            "latitude": LATITUDES,
            "longitude": LONGITUDES,
        }
        winds = {name: (list(axes), rng.random(shape, np.float32), {"units": "m s**-1"}) for name in "uv"}
        xarray.Dataset(winds, axes).to_netcdf(folder / f"{number}.nc")
    return file_bytes // TIMES_PER_FILE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cap", type=float, default=1.5, help="GiB")
    parser.add_argument("--steps", type=int, default=3000)
    arguments = parser.parse_args()
    cap = int(arguments.cap * GIB)
    config = {
        "model": {"embedding": {"size": 12}, "backbone": {"width": 16, "depth": 1, "heads": 2, "tile": 4, "halo": 1}},
        "training": {"max_steps": arguments.steps, "batch_size": 2, "validation_starts": 4},
        "forecast": {"steps": "hierarchical"},
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        state_bytes = write_noise(folder / "noise", 2 * cap)
        (folder / "config.yaml").write_text(json.dumps(config))
        options = {"cwd": folder, "check": True, "env": os.environ | {"TCW_CACHE": str(folder / "cache")}}
        subprocess.run([TCW, "prepare", "noise", "--out", "store.zarr"], **options)
        stored = sum(file.stat().st_size for file in (folder / "store.zarr").rglob("*"))
        subprocess.run(
            [TCW, "train", "config.yaml", "store.zarr", "--out", "run"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
            **options,
        )
        with (folder / "run" / "metrics.csv").open() as file:
            rows = list(csv.DictReader(file))
    read = 3 * 2 * arguments.steps * state_bytes  # each sample holds three states
    print(f"Cap {cap / GIB:.1f} GiB, store {stored / GIB:.1f} GiB on disk, {read / GIB:.1f} GiB of samples read.")
    for part in np.array_split(rows, 5):
        print(f"to step {part[-1]['step']}: {np.mean([float(row['memory_gib']) for row in part]):.3f} GiB resident")


if __name__ == "__main__":
    main()
