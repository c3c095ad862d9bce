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
from tcw_plugin.data.climatology import climatology_at, fit_climatology, spans_a_year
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
        times = period.select(source.times(names(variables)))
        if source.frequency != made.frequency or not set(made.training_period) <= set(times.tolist()):
            raise TcwError(
                f"Scores need the climatology of the training period ({period}). Give the run folder, which "
                f"holds it as {CLIMATOLOGY_NAME}, or add that period's data."
            )
        return cls.fit(source, times, variables, made.frequency)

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
