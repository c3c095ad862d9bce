"""Fields per second written as 0.25 degree GRIB2, by tcw and by earthkit-data's encoder.

    python benchmarks/grib.py [FOLDER]

Both write the same 69 channels at 16 bits into FOLDER, and both are timed until the file is on the disk.
"""

import os
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import earthkit.data
import numpy as np

from tcw_plugin.base.allocator import keep_freed_memory
from tcw_plugin.base.times import HOUR
from tcw_plugin.forecasting.steps import ForecastSpec, ForecastStep
from tcw_plugin.grid.grid import Grid
from tcw_plugin.variables.table import variable
from tcw_plugin.writers.writing import write_forecast

LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
NAMES = ("2t", "msl", "10u", "10v", *(f"{param}_{level}" for param in "ztuvq" for level in LEVELS))
START = datetime(2026, 2, 5)
LEADS = tuple(6 * HOUR * step for step in range(9))
OUTLINE = ForecastSpec(Grid.global_regular(0.25), tuple(map(variable, NAMES)), (START,), LEADS)


def with_tcw(path: Path, values: np.ndarray) -> None:
    write_forecast(path, OUTLINE, (ForecastStep(START, lead, 6 * HOUR, values) for lead in LEADS))


def with_earthkit(path: Path, values: np.ndarray, templates: list) -> None:
    # Its quickest way: each variable has a ready template, and only the step changes.
    encoder = earthkit.data.create_encoder("grib")
    with path.open("wb") as file:
        for lead in LEADS:
            for field, template in zip(values[0], templates, strict=True):
                encoder.encode(values=field, template=template, metadata={"step": lead // HOUR}).to_file(file)
        file.flush()
        os.fsync(file.fileno())


def plain_writes(path: Path, message: bytes) -> None:
    with path.open("wb") as file:
        file.writelines([message] * len(NAMES) * len(LEADS))
        file.flush()
        os.fsync(file.fileno())


def main(folder: Path) -> None:
    keep_freed_memory()  # as the command does
    values = 280 + 10 * np.random.default_rng(0).standard_normal((1, len(NAMES), OUTLINE.grid.size), "f4")
    with_tcw(folder / "templates.grib", values)
    templates = list(earthkit.data.from_source("file", folder / "templates.grib").to_fieldlist()[: len(NAMES)])
    writers = {
        "tcw": lambda path: with_tcw(path, values),
        f"earthkit-data {earthkit.data.__version__}": lambda path: with_earthkit(path, values, templates),
        "plain writes": lambda path: plain_writes(path, templates[0].message()),
    }
    fields, rates = len(NAMES) * len(LEADS), []
    for name, write in writers.items():
        began, cpu_before = time.perf_counter(), time.process_time()
        write(folder / "timed.grib")
        rates.append(fields / (time.perf_counter() - began))
        cpu = 1000 * (time.process_time() - cpu_before) / fields
        print(f"{name:22} {rates[-1]:5.0f} fields/s {cpu:5.1f} ms of CPU per field", flush=True)
        (folder / "timed.grib").unlink()
    print(f"tcw is {rates[0] / rates[1]:.1f} times as fast as earthkit-data")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        main(Path(scratch))
