"""Forecasts paired with the truth and the baselines, a batch of starts and one lead at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch
from torch import Tensor

from tcw_plugin.base.times import DAY, Period
from tcw_plugin.data.roles import names
from tcw_plugin.data.sampling import Stretches
from tcw_plugin.data.source import Source
from tcw_plugin.data.variables import Variable
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.launch import Launch, find_lags
from tcw_plugin.forecasting.plan import Plan
from tcw_plugin.forecasting.rollout import batch_size, predict
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.verification.baseline import Climatology, interval_ends


@dataclass(frozen=True)
class Case:
    """Fields are (start, variable, point), and NaN where there is nothing to score."""

    starts: Sequence[datetime]
    lead: timedelta
    members: Tensor  # (start, member, variable, point)
    truth: Tensor
    persistence: Tensor
    climatology: Tensor


class Truth:
    """What happened within a period. Accumulations run from the start, and extremes over the last step."""

    def __init__(self, source: Source, variables: Sequence[Variable], period: Period) -> None:
        self.source, self.variables, self.period = source, variables, period
        self._groups = [
            (kind, rows, set(period.select(source.times(names(variables[row] for row in rows))).tolist()))
            for kind in (None, "sum", "max", "min")
            if (
                rows := [
                    row
                    for row, each in enumerate(variables)
                    if each.aggregation == kind and each.name in source.variables
                ]
            )
        ]

    def at(self, starts: Sequence[datetime], lead: timedelta, window: timedelta) -> Tensor:
        values = np.full((len(starts), len(self.variables), self.source.grid.size), np.nan, np.float32)
        for kind, rows, known in self._groups:
            span = lead if kind == "sum" else window
            wanted = names(self.variables[row] for row in rows)
            frequency = self.source.frequency or span
            offsets = interval_ends(lead, span, frequency) if kind else [lead]
            for index, start in enumerate(starts):
                if known.issuperset(start + offset for offset in offsets) and not (kind and span % frequency):
                    values[index, rows] = self.source.read_window(start + lead, span, wanted)
        return torch.from_numpy(values)


def scorable_starts(
    blueprint: Blueprint, truth: Truth, period: Period, leads: Sequence[timedelta], most: int
) -> list[datetime]:
    """At most `most` starts in `period`, evenly spaced, whose forecasts can be made and scored at some lead."""
    source, roles = truth.source, blueprint.roles
    times = truth.period.select(source.times(names(roles.inputs)))
    starts = period.select(times)
    starts = starts[np.any([np.isin(starts + np.timedelta64(lead), times) for lead in leads], axis=0)]
    if roles.forcing and source.frequency:  # they are read all the way to the last lead
        starts = np.intersect1d(starts, Stretches(times, source.frequency).starts(max(leads)))
    stride = -(-len(starts) // most) or 1
    while math.gcd(stride, max(1, DAY // (source.frequency or DAY))) > 1:  # to visit every hour of the day
        stride += 1
    return starts[::stride].tolist()


def launches(
    model: Forecaster, truth: Truth, starts: Sequence[datetime], ensemble: Ensemble | None = None
) -> Iterator[Launch]:
    """Batches of starts. Their previous states come from within the truth's period too."""
    times = truth.period.select(truth.source.times(names(model.blueprint.roles.prognostic)))
    lags = find_lags(model.blueprint, times, starts)
    size = max(1, batch_size(model) // (ensemble.members if ensemble else 1))
    for first in range(0, len(starts), size):
        yield Launch(model, truth.source, {start: lags[start] for start in starts[first : first + size]}, ensemble)


def model_cases(
    model: Forecaster,
    truth: Truth,
    climatology: Climatology,
    starts: Sequence[datetime],
    plan: Plan,
    ensemble: Ensemble | None = None,
) -> Iterator[Case]:
    prognostic = len(model.blueprint.roles.prognostic)
    for launch in launches(model, truth, starts, ensemble):
        absent = model.normaliser.absent(launch.history)[:: launch.members]
        # An output-only variable has no initial value to persist.
        persistence = torch.full(absent.shape, torch.nan, device=model.device)
        persistence[:, :prognostic] = launch.analysis
        # Leads past the end of the truth need not be run.
        last = truth.period.end - launch.starts[0]
        for prediction in predict(model, launch, {lead: mix for lead, mix in plan.items() if lead <= last}):
            when = launch.starts, prediction.lead, prediction.window
            observed = truth.at(*when).to(model.device).masked_fill_(absent, torch.nan)
            usual = climatology.at(*when).to(model.device)
            yield Case(launch.starts, prediction.lead, prediction.values, observed, persistence, usual)
