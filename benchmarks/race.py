"""Who first forecasts msl at 24 h within 369 Pa on the global series: tcw, or Anemoi's model?

python benchmarks/race.py DATA --out FOLDER

Each trains afresh, with its learning rate annealed, under budgets a factor of two apart; the least that is enough
counts. tcw's rise, and Anemoi's fall from the cap.
tcw is timed as the whole `tcw train` command, and Anemoi's model for its optimiser steps alone. Both are scored on
the same starts: tcw in one step, with nothing fitted to them, and Anemoi's model in its four.
"""

import argparse
import copy
import subprocess
import sys
import time
from pathlib import Path

import torch
from anemoi_peer import AnemoiPeer

import tcw_plugin
from tcw_plugin.base.allocator import keep_freed_memory
from tcw_plugin.config.building import open_dataset
from tcw_plugin.config.reading import read_config
from tcw_plugin.data.forcings import daylight
from tcw_plugin.model.history import seconds
from tcw_plugin.training.optimiser import learning_rate_factor

CONFIG, TARGET = "era5-global-2p5", 369


def race_tcw(data: str, out: Path) -> float:
    for updates in (50 * 2**doubling for doubling in range(8)):
        settings = [f"training.max_steps={updates}", "training.max_time=", "training.validations=1"]
        settings += ["forecast.steps=direct"]
        command = [Path(sys.executable).with_name("tcw"), "train", CONFIG, data, "--out", out / str(updates)]
        began = time.perf_counter()
        subprocess.run([*command, *(f"--set={each}" for each in settings)], check=True, capture_output=True)
        taken = time.perf_counter() - began
        scores = tcw_plugin.evaluate(out / str(updates), data, leads="24h")["scores"]
        (error,) = (row["rmse"]["model"] for row in scores if row["variable"] == "msl")
        print(f"tcw, {updates} steps: {taken:.0f} s, {error:.0f} Pa", flush=True)
        if error <= TARGET:
            return taken
    sys.exit("tcw did not reach the target.")


def train_anemoi(given: argparse.Namespace, budget: float) -> float:
    """Its error after this many seconds."""
    dataset = open_dataset(read_config(CONFIG), [given.data])
    grid, times = dataset.source.grid, [*dataset.training.times.tolist(), *dataset.validation.times.tolist()]
    split, area = len(dataset.training.times), torch.tensor(grid.area_weights).float()
    fields = torch.stack([torch.from_numpy(dataset.source.read(each, ["msl", "vo_850"])) for each in times])
    std, mean = torch.std_mean(fields[:split], (0, 2), keepdim=True)
    fields = (fields - mean) / std
    places = torch.tensor([grid.latitudes.tolist(), grid.longitudes.tolist()]).deg2rad()
    sun = daylight(seconds(times), *places)
    # As Anemoi's tendency scaler does, so that vorticity's quick changes do not drown the pressure's.
    weights = torch.tensor([1, 0.3]) / fields[:split].diff(dim=0).var((0, 2))

    def forecast(model: AnemoiPeer, starts: torch.Tensor, steps: int) -> torch.Tensor:
        pairs = starts[:, None] + torch.tensor([-1, 0])
        states = fields[pairs]
        for step in range(steps):
            states = torch.stack([states[:, 1], model(torch.cat([states, sun[pairs + step]], 2))], 1)
        return (states[:, 1] - fields[starts + steps]).square() @ area

    torch.manual_seed(0)
    model = AnemoiPeer(grid, 2, sun.shape[1], given.width, given.depth, given.mesh)
    optimiser = torch.optim.AdamW(model.parameters(), given.learning_rate, betas=(0.9, 0.95), fused=True)
    spent, updates, averaged = 0.0, 0, copy.deepcopy(model).requires_grad_(False)
    while spent < budget:
        began = time.perf_counter()
        optimiser.param_groups[0]["lr"] = given.learning_rate * learning_rate_factor(spent / budget)
        (forecast(model, torch.randint(1, split - 1, (given.batch,)), 1) @ weights).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        spent, updates = spent + time.perf_counter() - began, updates + 1
        for average, weight in zip(averaged.parameters(), model.parameters(), strict=True):
            average.lerp_(weight.detach(), 9 / (updates + 8))
    errors = [forecast(averaged, starts, 4) for starts in torch.arange(split, len(times) - 4).split(2)]
    error = float(torch.cat(errors)[:, 0].mean().sqrt() * std[0, 0])
    print(f"Anemoi, {updates} steps: {spent:.0f} s, {error:.0f} Pa", flush=True)
    return error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--cap", type=float, default=360, help="the most seconds that Anemoi's model trains")
    for name, default in {"width": 32, "depth": 2, "mesh": 16, "batch": 1, "learning-rate": 5e-3}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"of Anemoi's model ({default})")
    given = parser.parse_args()
    keep_freed_memory()  # as tcw does for itself
    ours = race_tcw(given.data, given.out)
    too_little = given.cap
    while train_anemoi(given, too_little) <= TARGET:
        too_little /= 2
    print(f"Anemoi needs over {too_little:.0f} s, which is {too_little / ours:.1f} times tcw's {ours:.0f} s.")
