"""Small data and small models that tests share."""

import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import torch

from tcw_plugin.config.reading import read_config
from tcw_plugin.data.roles import Roles
from tcw_plugin.data.source import Source
from tcw_plugin.grid.grid import Grid
from tcw_plugin.variables.table import variable

START = datetime(2020, 1, 1)
H = timedelta(hours=1)

CONFIG = {
    "model": {
        "embedding": {"size": 2},
        "conditioner": {"width": 16},
        "backbone": {"width": 16, "depth": 1, "heads": 2, "tile": 4, "halo": 1},
    },
    "training": {"max_steps": 6, "batch_size": 4, "validations": 1, "validation_starts": 4},
}


def tcw(*arguments, **options):
    """Run the installed command."""
    command = [Path(sys.executable).with_name("tcw"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


class ArraySource(Source):
    """A Source over {name: (time, point) array}; a (point,) array is static."""

    simulated = True

    def __init__(self, grid, fields, times, frequency=6 * H):
        self.grid, self.fields, self.frequency = grid, fields, frequency
        self.variables = {name: variable(name) for name in fields}
        self.statics = frozenset(name for name, values in fields.items() if values.ndim == 1)
        self.index = {time: index for index, time in enumerate(times)}

    def times(self, names):
        return np.array(list(self.index), "datetime64[s]")

    def read(self, time, names, out=None):
        rows = [self.fields[name] if name in self.statics else self.fields[name][self.index[time]] for name in names]
        return np.stack(rows, out=self.room_for(names, out))


def random_source(names=("2t", "msl"), count=60, grid=None, seed=0):
    """Positive noise, every 6 h from START."""
    grid = grid or Grid.global_regular(30)
    rng = np.random.default_rng(seed)
    fields = {name: 10 + rng.normal(size=(count, grid.size)) for name in names}
    return ArraySource(grid, fields, [START + 6 * H * index for index in range(count)])


def random_model(source, *overrides, forcing=()):
    """A tiny Forecaster for this source whose weights are all random, so that every input counts."""
    from tcw_plugin.config.building import make_model_spec
    from tcw_plugin.data.statistics import compute_statistics
    from tcw_plugin.model.forecaster import Forecaster
    from tcw_plugin.training.dataset import Dataset
    from tcw_plugin.verification.climatology import fit_climatology

    config = read_config(CONFIG, overrides)
    dataset = Dataset.split(source, Roles.assign(source, forcing=forcing), None, None)
    spec = make_model_spec(config, dataset)
    climatology = fit_climatology(source, dataset.training.times, dataset.roles.outputs)[0][:, spec.anomalies]
    statistics = compute_statistics(
        source, dataset.training, dataset.roles, spec.timesteps, spec.anomalies, climatology
    )
    torch.manual_seed(0)
    model = Forecaster(spec, statistics)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return model.eval()
