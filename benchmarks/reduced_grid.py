"""The graph model on era5-global remapped to the reduced Gaussian grid O48: its skill, and its GRIB's grid.

    python benchmarks/reduced_grid.py ERA5_GLOBAL FOLDER [--steps 300]

cdo remaps the data, and ecCodes' tools read the forecast, so neither end rests on tcw's own code.
"""

import argparse
import json
import subprocess
from pathlib import Path

from tcw_plugin.grid.grid import Grid

CONFIG = Path(__file__).parents[1] / "configs" / "era5-global-graph.yaml"
N = 48


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def remap(source: Path, folder: Path) -> list[Path]:
    grid, description = Grid.octahedral(N), folder / "grid.txt"
    description.write_text(
        f"gridtype=gaussian_reduced\ngridsize={grid.size}\nxsize=2\nysize={2 * N}\nnumLPE={N}\n"
        f"xvals=0 {grid.longitudes.max()}\nyvals={' '.join(map(str, grid.row_latitudes))}\n"
        f"reducedPoints={' '.join(map(str, grid.row_lengths))}\n"
    )
    unnamed, msl, vorticity = (folder / f"{name}.grib" for name in ("unnamed", "msl", "vo850"))
    run("cdo", "-s", "-a", "-f", "grb", "-b", 24, f"remapbil,{description}", source / "msl.nc", unnamed)
    run("grib_set", "-s", "centre=ecmf,table2Version=128,indicatorOfParameter=151", unnamed, msl)
    run("cdo", "-s", f"remapbil,{description}", source / "vo850.grib", vorticity)
    return [msl, vorticity]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=300, help="optimiser steps")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True)
    data, model, forecast = remap(arguments.data, folder), folder / "run", folder / "forecast.grib"

    settings = [f"training.max_steps={arguments.steps}", "training.max_time=null", "training.validations=1"]
    settings += ["training.validation_starts=1", "forecast.steps=hierarchical"]
    run("tcw", "train", CONFIG, *data, "--out", model, *(f"--set={setting}" for setting in settings))
    run("tcw", "evaluate", model, *data, "--leads", "6h,24h,72h", "--out", folder / "report")
    run("tcw", "forecast", model, *data, "--date", "2026-02-05T00", "--lead", "24h", "--out", forecast)

    for row in json.loads((folder / "report" / "scores.json").read_text())["scores"]:
        ours, persistence = row["rmse"]["model"], row["rmse"]["persistence"]
        print(f"{row['variable']} {row['lead']}: {ours:.3g}, {1 - ours / persistence:.0%} below {persistence:.3g}")
    for path in (data[0], forecast):
        grids = run("grib_get", "-p", "gridType,gridName,numberOfDataPoints", path).splitlines()
        print(f"{path.name}:", *set(grids))


if __name__ == "__main__":
    main()
