"""Does conditioning on the step pay? One mixed-step model against specialists and against no conditioning.

python benchmarks/ablation.py benchmarks/baseline.yaml DATA --out FOLDER

Each row has the same total of optimiser steps, so the three specialists get a third each.
"""

import argparse
from pathlib import Path

import tcw_plugin

LEADS = ["6h", "12h", "24h", "72h"]
STEPS = ["6h", "12h", "24h"]


def trained(given, name, updates, *settings):
    folder = Path(given.out) / name
    if not (folder / "model.safetensors").exists() or (folder / "resume.safetensors").exists():
        common = [f"training.max_steps={updates}", "training.max_time=", "training.validations=1", "training.stages=[]"]
        tcw_plugin.train(given.config, given.data, folder, [*common, "forecast.steps=hierarchical", *settings])
    return tcw_plugin.load(folder)


def errors(given, model, steps="hierarchical", leads=LEADS):
    rows = tcw_plugin.evaluate(model, given.data, leads=leads, steps=steps)["scores"]
    return {row["lead"]: row["rmse"]["model"] for row in rows if row["variable"] == given.variable}


def show(label, row):
    print(f"| {label} |", " | ".join(f"{row[lead]:.0f}" if lead in row else "" for lead in LEADS), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--updates", type=int, default=600)
    parser.add_argument("--variable", default="msl")
    given = parser.parse_args()

    print(f"| {given.variable} RMSE |", " | ".join(LEADS), "|\n|" + "---|" * (len(LEADS) + 1))
    for conditioner in ("adaln", "none"):
        mixed = trained(given, conditioner, given.updates, f"model.conditioner={conditioner}")
        show(f"mixed steps, conditioner `{conditioner}`, fewest steps", errors(given, mixed))
        show(f"mixed steps, conditioner `{conditioner}`, even blend", errors(given, mixed, "blend"))
    for index, step in enumerate(STEPS):
        specialist = trained(given, step, given.updates // len(STEPS), f"training.timesteps={step}")
        show(f"{step} specialist, a third of the budget", errors(given, specialist, leads=LEADS[index:]))
