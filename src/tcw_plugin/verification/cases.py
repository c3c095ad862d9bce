"""Forecasts paired with the truth and the baselines, a batch of starts and one lead at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch
from torch import Tensor

from tcw_plugin.base.times import DAY, ZERO, Period, Times
from tcw_plugin.data.roles import names
from tcw_plugin.data.sampling import Stretches
from tcw_plugin.data.source import Source
from tcw_plugin.data.variables import Variable
from tcw_plugin.forecasting.compiling import compiled_if_worthwhile
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.launch import Launch, find_lags
from tcw_plugin.forecasting.plan import Plan
from tcw_plugin.forecasting.rollout import Prediction, batch_size, predict
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.verification.baseline import Climatology, interval_ends

Predictions = Iterable[tuple[Sequence[datetime], Prediction]]  # each with its starts

_VALUES_AT_ONCE = 2**24


@dataclass(frozen=True)
class Case:
    """Fields are (start, variable, point), and the truth is NaN where there is nothing to score."""

    starts: Sequence[datetime]
    lead: timedelta
    members: Tensor  # (start, member, variable, point)
    truth: Tensor
    persistence: Tensor
    climatology: Tensor

    def by_variables(self) -> Iterator["Case"]:
        """A few variables at a time, since scoring makes many copies of a field."""
        count = max(1, _VALUES_AT_ONCE // self.members[:, :, 0].numel())
        fields = self.members, self.truth, self.persistence, self.climatology
        for parts in zip(*(field.split(count, dim=-2) for field in fields), strict=True):
            yield Case(self.starts, self.lead, *parts)


class Truth:
    """What happened within a period. Accumulations run from the start, and extremes over the last step."""

    def __init__(self, source: Source, variables: Sequence[Variable], period: Period) -> None:
        self.source, self.variables, self.period = source, variables, period
        self._withheld: dict[tuple[datetime, timedelta], list[int]] = defaultdict(list)
        # Variables are read together if they are of one kind and known at the same times.
        groups: dict[tuple[str | None, bytes], list[int]] = defaultdict(list)
        for row, each in enumerate(variables):
            if each.name in source.variables:
                groups[each.aggregation, period.select(source.times([each.name])).tobytes()].append(row)
        self._groups = [
            (kind, rows, set(np.frombuffer(times, "datetime64[s]").tolist())) for (kind, times), rows in groups.items()
        ]

    def withhold(self, start: datetime, lead: timedelta, rows: Iterable[int]) -> None:
        """Leave these variables of one forecast unscored."""
        self._withheld[start, lead] += rows

    def at(self, starts: Sequence[datetime], lead: timedelta, window: timedelta) -> Tensor:
        values = np.full((len(starts), len(self.variables), self.source.grid.size), np.nan, np.float32)
        for kind, rows, known in self._groups:
            span = lead if kind == "sum" else window
            wanted = names(self.variables[row] for row in rows)
            frequency = self.source.frequency or span
            if kind and (not span or span % frequency):
                continue
            offsets = interval_ends(lead, span, frequency) if kind else [lead]
            for index, start in enumerate(starts):
                if known.issuperset(start + offset for offset in offsets):
                    values[index, rows] = self.source.read_window(start + lead, span, wanted)
        for index, start in enumerate(starts):
            values[index, self._withheld.get((start, lead), [])] = np.nan
        return torch.from_numpy(values)


def possible_starts(blueprint: Blueprint, source: Source, period: Period, longest: timedelta) -> Times:
    """The times from which a model can forecast this far on the data of a period."""
    times = period.select(source.times(names(blueprint.roles.inputs)))
    if blueprint.roles.forcing and source.frequency:  # they are read all the way to the last lead
        return np.intersect1d(times, Stretches(times, source.frequency).starts(longest))
    return times


def verifiable(starts: Times, times: Times, leads: Sequence[timedelta]) -> Times:
    """The starts that reach one of `times` at some lead."""
    return starts[np.any([np.isin(starts + np.timedelta64(lead), times) for lead in leads], axis=0)]


def thinned(starts: Times, most: int) -> list[datetime]:
    """At most `most`, evenly spaced."""
    stride = -(-len(starts) // most) or 1
    per_day = max(1, DAY // np.diff(starts).min().item()) if stride > 1 else 1
    while math.gcd(stride, per_day) > 1:  # to visit every hour of the day
        stride += 1
    return starts[::stride].tolist()


def scorable_starts(
    blueprint: Blueprint, truth: Truth, period: Period, leads: Sequence[timedelta], most: int
) -> list[datetime]:
    """At most `most` starts in `period`, evenly spaced, whose forecasts can be made and scored at some lead."""
    starts = period.select(possible_starts(blueprint, truth.source, truth.period, max(leads)))
    times = truth.period.select(truth.source.times(names(blueprint.roles.inputs)))
    return thinned(verifiable(starts, times, leads), most)


def launches(
    model: Forecaster, truth: Truth, starts: Sequence[datetime], ensemble: Ensemble | None = None
) -> Iterator[Launch]:
    """Batches of starts. Their previous states come from within the truth's period too."""
    times = truth.period.select(truth.source.times(names(model.blueprint.roles.prognostic)))
    lags = find_lags(model.blueprint, times, starts)
    size = max(1, batch_size(model) // (ensemble.members if ensemble else 1))
    for first in range(0, len(starts), size):
        yield Launch(model, truth.source, {start: lags[start] for start in starts[first : first + size]}, ensemble)


def model_predictions(
    model: Forecaster, truth: Truth, starts: Sequence[datetime], plan: Plan, ensemble: Ensemble | None = None
) -> Predictions:
    with compiled_if_worthwhile(model, plan, len(starts) * (ensemble.members if ensemble else 1)):
        for launch in launches(model, truth, starts, ensemble):
            # Leads past the end of the truth need not be run.
            last = truth.period.end - launch.starts[0]
            for prediction in predict(model, launch, {lead: mix for lead, mix in plan.items() if lead <= last}):
                yield launch.starts, prediction


def paired(predictions: Predictions, truth: Truth, climatology: Climatology) -> Iterator[Case]:
    """The predictions are of the truth's variables, on its grid. Points that they lack are not scored."""
    launched: Sequence[datetime] = ()
    for starts, prediction in predictions:
        members, when = prediction.values, (starts, prediction.lead, prediction.window)
        if starts != launched:
            launched, persistence = starts, truth.at(starts, ZERO, ZERO).to(members.device)
        observed = truth.at(*when).to(members.device).masked_fill_(members.sum(1).isnan(), torch.nan)
        yield Case(starts, prediction.lead, members, observed, persistence, climatology.at(*when).to(members.device))


def model_cases(
    model: Forecaster,
    truth: Truth,
    climatology: Climatology,
    starts: Sequence[datetime],
    plan: Plan,
    ensemble: Ensemble | None = None,
) -> Iterator[Case]:
    return paired(model_predictions(model, truth, starts, plan, ensemble), truth, climatology)
