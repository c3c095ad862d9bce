"""What a model keeps of its training period besides its weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch
from torch import Tensor

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.times import Times
from tcw_plugin.data.climatology import climatology_at
from tcw_plugin.data.roles import Roles, names
from tcw_plugin.data.sampling import Stretches
from tcw_plugin.data.source import Source, Values

# Moments settle long before an archive is exhausted, so each is taken from at most this many values.
_VALUES_PER_VARIABLE = 2e7
_FEWEST_TIMES, _MOST_TIMES = 64, 1024


@dataclass(frozen=True)
class Statistics:
    """All in physical units."""

    mean: Tensor  # (input,)
    deviation: Tensor  # (input,)
    shift: Tensor  # (dt, output): the mean of a diagnostic over each step; 0 for the prognostic
    scale: Tensor  # (dt, output): the size of a prognostic's increment, or a diagnostic's deviation
    missing: Tensor  # (output, point): the points that never had a value
    patchy: Tensor  # (input,): whether a variable ever lacked a value
    statics: Tensor  # (static, point)
    climatology: Tensor  # (term, variable, point) for the variables modelled as anomalies


def compute_statistics(
    source: Source,
    stretches: Stretches,
    roles: Roles,
    dts: Sequence[timedelta],
    anomalies: Sequence[int],
    climatology: Tensor,
) -> Statistics:
    """Read only at the times of `stretches`. `anomalies` indexes the prognostic variables."""
    count = int(np.clip(_VALUES_PER_VARIABLE / source.grid.size, _FEWEST_TIMES, _MOST_TIMES))
    states = _Moments(source.read(t, names(roles.varying)) for t in some_times(stretches.times, count).tolist())
    if empty := [v.name for v, seen in zip(roles.varying, states.seen, strict=True) if not seen.any()]:
        raise TcwError(f"{listing(empty)} has no values in the training period. Leave it out of data.variables.")
    climatology = climatology[:, list(anomalies)]
    prognostic, outputs = len(roles.prognostic), len(roles.outputs)

    def target(start: datetime, dt: timedelta) -> Values:
        values = source.read_window(start + dt, dt, names(roles.outputs))
        values[:prognostic] -= source.read(start, names(roles.prognostic))
        ends = np.array([start, start + dt], "datetime64[s]").astype(np.int64)
        values[list(anomalies)] -= climatology_at(climatology, torch.from_numpy(ends)).diff(dim=0)[0].numpy()
        return values

    steps = [_Moments(target(start, dt) for start in some_times(stretches.starts(dt), count).tolist()) for dt in dts]
    shift = np.stack([step.mean for step in steps])
    shift[:, :prognostic] = 0
    inputs = [roles.varying.index(variable) for variable in roles.inputs]
    return Statistics(
        mean=torch.tensor(states.mean[inputs]).float(),
        deviation=_nonzero(states.deviation[inputs]),
        shift=torch.tensor(shift).float(),
        scale=_nonzero(np.stack([step.deviation for step in steps])),
        missing=torch.from_numpy(~states.seen[:outputs]),
        patchy=torch.from_numpy(states.patchy[inputs]),
        statics=torch.from_numpy(_statics(source, stretches.period.start, roles)),
        climatology=climatology,
    )


def _statics(source: Source, time: datetime, roles: Roles) -> Values:
    if not roles.static:
        return np.zeros((0, source.grid.size), np.float32)
    return source.read(time, names(roles.static))


def some_times(times: Times, count: int) -> Times:
    """At random, since a regular stride could keep to one hour of the day."""
    return np.sort(np.random.default_rng(0).permutation(times)[:count])


def _nonzero(deviation: np.ndarray) -> Tensor:
    """A constant field has no scale of its own, and any will do."""
    return torch.tensor(np.where(deviation > 0, deviation, 1.0)).float()


class _Moments:
    """Per-variable moments of a stream of (variable, point) arrays, leaving out missing points."""

    def __init__(self, fields: Iterable[Values]) -> None:
        counts, means, variances = [], [], []
        self.seen = np.zeros((1, 1), bool)
        for values in fields:
            present = ~np.isnan(values)
            self.seen = self.seen | present
            count = np.maximum(present.sum(1), 1)
            mean = values.sum(1, np.float64, where=present) / count
            variances.append(np.square(values - mean[:, None]).sum(1, where=present) / count)
            means.append(mean)
            counts.append(present.sum(1))
        shares = np.array(counts) / np.maximum(np.sum(counts, 0), 1)
        self.patchy = np.min(counts, 0) < self.seen.shape[1]
        self.mean = (shares * means).sum(0)
        self.deviation = np.sqrt((shares * (np.array(variances) + np.square(means - self.mean))).sum(0))
