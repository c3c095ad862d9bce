"""A written forecast, from any model, as a contender."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path

import numpy as np
import torch

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.times import SECOND, ZERO, Period, Times, format_duration
from tcw_plugin.data.source import COMBINE
from tcw_plugin.forecasting.prediction import Prediction
from tcw_plugin.grid.regrid import regridder
from tcw_plugin.readers.intervals import Intervals
from tcw_plugin.variables.table import INVARIANT
from tcw_plugin.verification.comparison.forecast_source import ForecastSource
from tcw_plugin.verification.pairs import Predictions, Truth
from tcw_plugin.verification.stored.fields import StoredField
from tcw_plugin.verification.stored.opening import stored_fields

Span = tuple[int, int]  # seconds after the start; an instant ends where it begins
Parts = list[tuple[int, StoredField]]  # the fields that make up one, with their signs


class ForecastFile(ForecastSource):
    def __init__(self, name: str, path: Path) -> None:
        fields = [each for each in stored_fields(path) if each.lead > ZERO and each.variable.name not in INVARIANT]
        if not fields:
            raise TcwError(
                f"{path} holds no forecast, only initial states. Name the run or forecast first, then the data."
            )
        self.name, self.simulated = name, any(each.simulated for each in fields)
        self.grid = Counter(each.grid for each in fields).most_common(1)[0][0]
        self.variables = list({each.variable.name: each.variable for each in fields}.values())
        self.usual_leads = sorted({each.lead for each in fields})
        self._numbers = sorted({each.member or 0 for each in fields})
        self.members = len(self._numbers) if len(self._numbers) > 1 else None
        self._windows = {each.lead: each.window for each in fields if each.variable.aggregation in ("max", "min")}
        self._fields: dict[tuple[datetime, str, int], dict[Span, StoredField]] = defaultdict(dict)
        for each in fields:
            self._fields[each.start, each.variable.name, each.member or 0][_span(each.lead, each.window)] = each

    def require(self, leads: Sequence[timedelta]) -> None:
        if absent := [lead for lead in leads if lead not in self.usual_leads]:
            raise TcwError(
                f"{self.name} has no forecast at {listing(map(format_duration, absent))}. "
                f"Choose --leads from {listing(map(format_duration, self.usual_leads), most=30)}."
            )

    def starts(self, period: Period, leads: Sequence[timedelta]) -> Times:
        return period.select(np.array(sorted({start for start, _, _ in self._fields}), "datetime64[s]"))

    def window(self, lead: timedelta) -> timedelta:
        return self._windows.get(lead, lead)

    def gaps(self, starts: Sequence[datetime], lead: timedelta) -> Iterator[tuple[datetime, set[str]]]:
        held = {start: set(self._whole(start, lead)) for start in starts}
        ever = set().union(*held.values())
        return ((start, ever - present) for start, present in held.items() if present != ever)

    def predictions(self, truth: Truth, starts: Sequence[datetime], leads: Sequence[timedelta]) -> Predictions:
        grid = truth.source.grid

        def load(sign: int, field: StoredField) -> np.ndarray:
            return sign * (field.load() if field.grid == grid else regridder(field.grid, grid)(field.load()))

        for start in starts:
            for lead in leads:
                whole = self._whole(start, lead)
                values = np.full((1, len(self._numbers), len(truth.variables), grid.size), np.nan, np.float32)
                for row, variable in enumerate(truth.variables):
                    for member, parts in enumerate(whole.get(variable.name, ())):
                        combine = COMBINE[variable.aggregation or "sum"]
                        values[0, member, row] = reduce(combine, (load(*part) for part in parts))
                yield [start], Prediction(lead, self.window(lead), torch.from_numpy(values))

    def _whole(self, start: datetime, lead: timedelta) -> dict[str, list[Parts]]:
        """The variables that every member has. Accumulations are put together to run from the start."""
        whole = {}
        for variable in self.variables:
            kind = variable.aggregation
            span = _span(lead, lead if kind == "sum" else self.window(lead) if kind else ZERO)
            members = [
                _parts(self._fields.get((start, variable.name, n), {}), span, kind == "sum") for n in self._numbers
            ]
            if all(members):
                whole[variable.name] = members
        return whole


def _span(lead: timedelta, window: timedelta) -> Span:
    return (lead - window) // SECOND, lead // SECOND


def _parts(fields: dict[Span, StoredField], span: Span, can_subtract: bool) -> Parts:
    if span in fields:
        return [(1, fields[span])]
    return [
        (piece.sign, fields[piece.start, piece.end]) for piece in Intervals(fields, can_subtract).cover(*span) or ()
    ]
