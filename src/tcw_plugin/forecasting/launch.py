"""What a batch of forecasts takes from the data: initial states, and forcings on the way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import torch
from torch import Tensor

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.times import ZERO, Times, format_time
from tcw_plugin.data.roles import names
from tcw_plugin.data.source import Source
from tcw_plugin.data.units import implausible
from tcw_plugin.data.variables import Variable
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.paths import StepPath
from tcw_plugin.forecasting.plan import Plan, count_uses
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.history import History, seconds

_MOST_DEVIATIONS = 50  # a marker such as -9999 lies beyond this; zeros that training saw too do not


def find_lags(blueprint: Blueprint, times: Times, starts: Sequence[datetime]) -> dict[datetime, timedelta]:
    """For each start, the shortest trained step back to one of `times`; zero if there is none."""
    known = set(times.tolist())
    return {start: next((lag for lag in blueprint.timesteps if start - lag in known), ZERO) for start in starts}


def forced_leads(blueprint: Blueprint, plan: Plan) -> set[timedelta]:
    """The leads at which a forecast reads forcings."""
    return {path.parent.lead for path in count_uses(plan) if path} if blueprint.roles.forcing else set()


def require_inputs(blueprint: Blueprint, source: Source, starts: Sequence[datetime], plan: Plan) -> None:
    """List everything that these forecasts need and the source lacks."""
    roles = blueprint.roles
    offsets = forced_leads(blueprint, plan)
    forced = [start + offset for start in starts for offset in offsets]
    lacking: dict[str, list[str]] = {}
    for variables, needed in ((roles.prognostic, starts), (roles.forcing, forced)):
        for name in names(variables):
            times = source.times([name])
            if len(absent := np.setdiff1d(np.array(needed, "datetime64[s]"), times)):
                held = f"{format_time(times[0])} to {format_time(times[-1])}" if len(times) else "no time"
                lacking.setdefault(f"at {listing(map(format_time, absent), 4)} (it has {held})", []).append(name)
    if lacking:
        faults = "; ".join(f"{listing(variables)} {when}" for when, variables in lacking.items())
        raise TcwError(f"The input lacks {faults}. Choose another --date, or add the data.")


class GpuFullError(TcwError):
    """No fault of the input, though it may come while that is read."""


@contextmanager
def room_on_the_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise GpuFullError(
            "The GPU is out of memory for these forecasts. Ask for fewer members, share them over GPUs with "
            "torchrun, or take one path with --steps hierarchical."
        ) from None


class Launch:
    """Its batch runs over starts and, within each, over members."""

    def __init__(
        self,
        model: Forecaster,
        source: Source,
        lags: dict[datetime, timedelta],
        ensemble: Ensemble | None = None,
    ) -> None:
        self.starts = list(lags)
        self.members = ensemble.members if ensemble else 1
        self._model, self._source, self._ensemble = model, source, ensemble
        prognostic = model.blueprint.roles.prognostic
        state = self._read(self.starts, prognostic)
        previous = self._read([start - lag for start, lag in lags.items()], prognostic)
        if ensemble and ensemble.perturbation:
            fields = [ensemble.perturbations(start, model.blueprint.grid, len(prognostic)) for start in lags]
            # Both states move alike, so that the tendency between them stays as it was analysed.
            offset = torch.cat(fields) * model.statistics.scale[0, : len(prognostic), None]
            state, previous = (model.normaliser.bounded(x + offset) for x in (state, previous))
        lag, time = (seconds(x).repeat_interleave(self.members) for x in (list(lags.values()), self.starts))
        with room_on_the_gpu():
            self.history = History(state, previous, lag, time).map(lambda tensor: tensor.to(model.device))

    def forcing(self, paths: Sequence[StepPath]) -> Tensor | None:
        """The forcings at the start of each path's last step."""
        variables = self._model.blueprint.roles.forcing
        if not variables:
            return None
        times = [start + path.parent.lead for path in paths for start in self.starts]
        return self._read(times, variables).to(self._model.device)

    def noise(self, paths: Sequence[StepPath]) -> Tensor | None:
        if not (self._ensemble and self._ensemble.noisy):
            return None
        vectors = [
            self._ensemble.noise(start, path, self._model.noise_shape) for path in paths for start in self.starts
        ]
        return torch.cat(vectors).to(self._model.device)

    def _read(self, times: Sequence[datetime], variables: Sequence[Variable]) -> Tensor:
        window = self._model.blueprint.forcing_window or ZERO  # the input's own interval may be another
        values = torch.from_numpy(np.stack([self._source.read_window(t, window, names(variables)) for t in times]))
        patchy = dict(zip(self._model.blueprint.roles.inputs, self._model.statistics.patchy, strict=True))
        for sample, index in values.sum(dim=2).isfinite().logical_not().nonzero().tolist():
            field = values[sample, index]
            if not patchy[variables[index]] or field.isinf().any() or field.isnan().all():
                raise TcwError(
                    f"{variables[index].name} at {format_time(times[sample])} has missing or infinite values at "
                    f"{int((~field.isfinite()).sum())} points, unlike the training data. Give a complete field."
                )
        self._require_trained_units(values, times, variables)
        return values.repeat_interleave(self.members, dim=0)

    def _require_trained_units(self, values: Tensor, times: Sequence[datetime], variables: Sequence[Variable]) -> None:
        """The readers let odd values pass, as they may be anomalies. A model of ordinary ones cannot take them."""
        inputs, statistics = self._model.blueprint.roles.inputs, self._model.statistics
        for (time, fields), (index, each) in product(zip(times, values, strict=True), enumerate(variables)):
            field = fields[index]
            if doubt := implausible(each, field.numpy(), f"the input at {format_time(time)}"):
                mean, deviation = (table[[inputs.index(each)]] for table in (statistics.mean, statistics.deviation))
                now, then = (implausible(each, x.numpy(), "") for x in (field.nanmean()[None], mean))
                if (now and not then) or ((field - mean).abs() > _MOST_DEVIATIONS * deviation).any():
                    raise TcwError(doubt)
