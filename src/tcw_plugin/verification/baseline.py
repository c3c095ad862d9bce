"""The training period's climatology: the baseline that anomalies are taken from."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import reduce
from pathlib import Path

import torch
from torch import Tensor

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import Period, Times
from tcw_plugin.data.climatology import DAILY_TERMS, climatology_at, fit_climatology, spans_a_year
from tcw_plugin.data.roles import names
from tcw_plugin.data.source import Source
from tcw_plugin.data.statistics import some_times
from tcw_plugin.data.variables import Variable
from tcw_plugin.model.archive import Archive, write_archive
from tcw_plugin.model.checkpoint import Card
from tcw_plugin.model.history import seconds

# A file of its own, because it can be many times the size of the weights and forecasts do not need it.
CLIMATOLOGY_NAME = "climatology.safetensors"

_MOST_TIMES = 16384
_FOLDS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"sum": torch.add, "max": torch.maximum, "min": torch.minimum}


@dataclass(frozen=True)
class Climatology:
    coefficients: Tensor
    variables: Sequence[Variable]
    frequency: timedelta  # the interval that its accumulations and extremes cover

    @classmethod
    def fit(cls, source: Source, times: Times, variables: Sequence[Variable], frequency: timedelta) -> "Climatology":
        coefficients = fit_climatology(source, some_times(times, _MOST_TIMES), names(variables), spans_a_year(times))
        return cls(coefficients, variables, frequency)

    @classmethod
    def of_checkpoint(cls, checkpoint: Path, card: Card, source: Source) -> "Climatology":
        """The one saved beside a checkpoint, or else fitted again to its training period in `source`."""
        path, made = checkpoint.with_name(CLIMATOLOGY_NAME), card.provenance
        variables = card.blueprint.roles.outputs
        if path.is_file() and json.loads((archive := Archive(path, "climatology")).header) == made.fingerprint:
            return cls(archive.group("climatology")["coefficients"], variables, made.frequency)
        period = Period(*made.training_period)
        held = [each for each in variables if each.name in source.variables]
        times = period.select(source.times(names(held)))
        # The fingerprint starts with their count, which tells the whole period from its first and last years.
        if source.frequency != made.frequency or len(times) < int(made.fingerprint["training times"].split()[0]):
            raise TcwError(
                f"Scores need the climatology of the training period ({period}). Give the run folder, which "
                f"holds it as {CLIMATOLOGY_NAME}, or add that period's data."
            )
        return cls.fit(source, times, held, made.frequency).of(variables)

    @classmethod
    def unknown(cls, variables: Sequence[Variable], points: int) -> "Climatology":
        """NaN throughout, so that no score of anomalies is made up."""
        return cls(torch.full((DAILY_TERMS, len(variables), points), torch.nan), variables, timedelta.max)

    def of(self, variables: Sequence[Variable]) -> "Climatology":
        """The same for other variables; NaN for those that it lacks."""
        return Climatology(pick(self.coefficients, self.variables, variables), variables, self.frequency)

    def save(self, path: Path, fingerprint: Mapping[str, str]) -> None:
        write_archive(
            path, "climatology", json.dumps(fingerprint), {"climatology": {"coefficients": self.coefficients}}
        )

    def at(self, starts: Sequence[datetime], lead: timedelta, window: timedelta) -> Tensor:
        """(start, variable, point). Accumulations run from the start, and extremes cover `window`."""
        values = climatology_at(self.coefficients, seconds([start + lead for start in starts]))
        for row, variable in enumerate(self.variables):
            if kind := variable.aggregation:
                offsets = interval_ends(lead, lead if kind == "sum" else window, self.frequency)
                own = self.coefficients[:, row]
                parts = (climatology_at(own, seconds([start + offset for start in starts])) for offset in offsets)
                values[:, row] = reduce(_FOLDS[kind], parts)
        return values


def interval_ends(lead: timedelta, span: timedelta, frequency: timedelta) -> list[timedelta]:
    """The leads at which the data's intervals end, over the `span` before `lead`."""
    return [lead - index * frequency for index in range(max(1, span // frequency))]


def pick(fields: Tensor, own: Sequence[Variable], wanted: Sequence[Variable]) -> Tensor:
    """From (..., variable, point) fields; NaN for a variable that they lack."""
    if (held := names(own)) == names(wanted):
        return fields
    with_blank = torch.nn.functional.pad(fields, (0, 0, 0, 1), value=torch.nan)
    return with_blank[..., [held.index(name) if name in held else -1 for name in names(wanted)], :]
