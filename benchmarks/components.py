"""Skill at equal CPU time, speed and memory of every conditioner and backbone, as a Markdown table.

    python benchmarks/components.py ERA5_GLOBAL FOLDER [--seconds 75]

Each row changes one component of baseline.yaml, and runs in its own process on one thread.
Rows that FOLDER already holds are not run again.
"""

import argparse
import json
import os
import resource
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import tcw_plugin
from tcw_plugin.training import loop

CONFIG = Path(__file__).with_name("baseline.yaml")
LEADS = ("6h", "24h", "72h")
SIZE = "width: 64, depth: 4"
ROWS = {
    "default": [],
    "default, seed 1": ["training.seed=1"],
    **{
        f"conditioner {name}": [f"model.conditioner={name}"] for name in ("film", "additive", "cross_attention", "none")
    },
    "backbone global": [f"model.backbone={{name: global, {SIZE}, heads: 2}}"],
    "backbone window": [f"model.backbone={{name: window, {SIZE}, heads: 2}}"],
    # FourCastNet learns its positions, and this backbone has none of its own.
    "backbone afno": [f"model.backbone={{name: afno, {SIZE}}}", "model.embedding.positions=learned"],
    "backbone mesh": [f"model.backbone={{name: mesh, {SIZE}}}"],
}


def measure(overrides: list[str], data: Path, run: Path, seconds: int) -> dict[str, str]:
    common = [f"training.max_time={seconds}s", "training.validations=1", "training.validation_starts=1"]
    # The budget runs on this process's CPU clock, so that other work on the machine takes little from it.
    with mock.patch.object(loop, "time", SimpleNamespace(monotonic=time.process_time)):
        tcw_plugin.train(CONFIG, data, run, [*common, "forecast.steps=hierarchical", *overrides])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    model = tcw_plugin.load(run)
    scores = tcw_plugin.evaluate(model, data, leads=LEADS)["scores"]
    samples = model.metadata.updates * model.metadata.provenance.config["training"]["batch_size"]
    return {
        **{f"msl {row['lead_hours']:g} h": f"{row['rmse']['model']:.0f}" for row in scores if row["variable"] == "msl"},
        "samples/s": f"{samples / seconds:.0f}",
        "parameters": f"{sum(parameter.numel() for parameter in model.forecaster.parameters()) / 1e6:.2f}M",
        "peak MiB": f"{peak:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=75, help="CPU seconds of training for each row")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    store = arguments.folder / "data.zarr"
    if not store.exists():  # apart, so that reading the files does not count in the first row's memory
        subprocess.run(["tcw", "prepare", arguments.data, "--out", store], check=True, stdout=subprocess.DEVNULL)
    for number, (name, overrides) in enumerate(ROWS.items()):
        run = arguments.folder / f"{arguments.seconds}s" / name.replace(",", "").replace(" ", "-")
        result = run / "row.json"
        if not result.exists():
            with ProcessPoolExecutor(max_tasks_per_child=1) as process:
                row = process.submit(measure, overrides, store, run, arguments.seconds).result()
            result.write_text(json.dumps(row))
        row = json.loads(result.read_text())
        if not number:
            print("| |", " | ".join(row), "|\n|---|" + "---:|" * len(row))
        print(f"| {name} |", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
