"""`load`: a trained model, and its forecasts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from tcw_plugin.api.inputs import Inputs, as_list, as_names
from tcw_plugin.base.allocator import keep_freed_memory
from tcw_plugin.base.devices import Precision, choose_device, choose_precision, out_of_memory_advice
from tcw_plugin.base.errors import OutOfMemoryError, TcwError, listing
from tcw_plugin.base.options import positive_duration
from tcw_plugin.base.progress import log, progress_bar
from tcw_plugin.base.times import ZERO, DurationLike, TimeLike, format_duration, format_time, parse_time
from tcw_plugin.data.opening import Selection, open_source
from tcw_plugin.data.roles import names
from tcw_plugin.data.source import Source
from tcw_plugin.forecasting.compiling import compiled_if_worthwhile
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.frames import Frame, Outline
from tcw_plugin.forecasting.launch import Launch, find_lags, require_inputs
from tcw_plugin.forecasting.plan import Plan, accumulates_along_one_path, make_plan, regular_leads
from tcw_plugin.forecasting.prediction import predict, require_host_memory
from tcw_plugin.forecasting.schedules import PerLead, Schedule, parse_schedule
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.checkpoint import checkpoint_path, load_checkpoint
from tcw_plugin.output.options import DEFAULTS, OutputOptions

if TYPE_CHECKING:
    import xarray

_PERTURBATION = 0.5


class InputError(TcwError):
    """The initial state is absent, incomplete or too old. Unlike other faults, this one may pass by itself."""

    exit_status = 4


@contextmanager
def _reading_input() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise
    except TcwError as error:
        raise InputError(str(error)) from error


def load(run: str | Path, device: str | torch.device | None = None, precision: str | None = None) -> "Model":
    """Load a run folder or a checkpoint file: by default onto the GPU if there is one, in bf16 if that has it."""
    chosen = choose_device(device)
    return Model(Path(run).expanduser(), chosen, choose_precision(chosen, precision))


@dataclass(frozen=True)
class Forecast:
    """A forecast that has been checked, and is computed as its frames are read. They can be read once."""

    outline: Outline
    frames: Iterator[Frame]

    def write(self, out: str | Path, options: OutputOptions = DEFAULTS) -> list[Path]:
        """To GRIB, NetCDF or Zarr, step by step."""
        from tcw_plugin.output.writing import write_forecast

        with out_of_memory_advice("Ask for fewer members."):
            return write_forecast(out, self.outline, self.frames, options)

    def to_xarray(self, options: OutputOptions = DEFAULTS) -> "xarray.Dataset":
        from tcw_plugin.output.dataset import to_dataset

        with out_of_memory_advice("Keep less with `variables` and `point`, or write a file with `stream`."):
            return to_dataset(self.outline, self.frames, options)

    def _at(self, latitude: float, longitude: float) -> "Forecast":
        """Only the nearest grid point."""
        grid = self.outline.grid
        kept = [grid.nearest_point(latitude, longitude)]
        outline = replace(self.outline, grid=Grid.regular(grid.latitudes[kept], grid.longitudes[kept]))
        return Forecast(outline, (replace(frame, values=frame.values[..., kept]) for frame in self.frames))


class Model:
    def __init__(self, run: Path, device: torch.device, precision: Precision) -> None:
        keep_freed_memory()
        self.path = checkpoint_path(run)
        with out_of_memory_advice("The model's weights do not fit. Choose another --device, such as cpu."):
            network, self.card = load_checkpoint(run)
            self.network = network.to(device)
        self.network.set_precision(precision)
        self.blueprint = self.card.blueprint

    def __repr__(self) -> str:
        outputs, steps = names(self.blueprint.roles.outputs), map(format_duration, self.blueprint.timesteps)
        return f"<Model {self.path}: {listing(outputs)} on {self.blueprint.grid}, in steps of {listing(steps)}>"

    def forecast(
        self,
        source: Inputs,
        lead: DurationLike = "10d",
        *,
        date: TimeLike | Sequence[TimeLike] | None = None,
        every: DurationLike | None = None,
        steps: str | Schedule | None = None,
        members: int | None = None,
        seed: int = 0,
        perturbation: float | None = None,
        member: int | None = None,
        variables: str | Sequence[str] | None = None,
        point: tuple[float, float] | None = None,
    ) -> "xarray.Dataset":
        """The forecast of `stream`, in memory. `variables` and `point` (latitude, longitude) keep only those."""
        whole = self.stream(
            source,
            lead,
            date=date,
            every=every,
            steps=steps,
            members=members,
            seed=seed,
            perturbation=perturbation,
            member=member,
        )
        options = OutputOptions(variables=None if variables is None else as_names(variables))
        if point is None:
            return whole.to_xarray(options)
        return whole._at(*point).to_xarray(options).squeeze(["latitude", "longitude"])

    def stream(
        self,
        source: Inputs,
        lead: DurationLike = "10d",
        *,
        date: TimeLike | Sequence[TimeLike] | None = None,
        every: DurationLike | None = None,
        steps: str | Schedule | None = None,
        members: int | None = None,
        seed: int = 0,
        perturbation: float | None = None,
        member: int | None = None,
        max_age: DurationLike | None = None,
        first_member: int = 0,
    ) -> Forecast:
        """A forecast from each `date`, by default the source's latest time. `member` picks one of the source's.

        `max_age` is how long before now the latest start may be.
        With `first_member`, the members are those of a larger ensemble from that number on.
        """
        ensemble = self.ensemble(members, seed, perturbation)
        ensemble = ensemble and replace(ensemble, first=first_member)
        plan = self.plan(lead, every, steps, ensemble)
        dates = [] if date is None else sorted(set(map(parse_time, as_list(date))))
        roles, grid = self.blueprint.roles, self.blueprint.grid
        oldest = None if max_age is None else positive_duration(max_age)
        with _reading_input():
            opened = open_source(as_list(source), Selection(names(roles.inputs), grid=grid, member=member))
            self.require_same_units(opened)
            # The latest time of any variable, so that an analysis that has half arrived is not passed over.
            starts = dates or [max(opened.times([name])[-1] for name in names(roles.prognostic)).item()]
            require_inputs(self.blueprint, opened, starts, plan)
        if oldest and (now := datetime.now(UTC).replace(tzinfo=None)) - starts[-1] > oldest:
            raise InputError(
                f"The latest start, {format_time(starts[-1])}, is more than {format_duration(oldest)} before now "
                f"({format_time(now)} UTC). Add a newer analysis, or raise --max-age."
            )
        lags = find_lags(self.blueprint, opened.times(names(roles.prognostic)), starts)
        if alone := [format_time(start) for start, lag in lags.items() if not lag]:
            log.warning(
                "Forecasting from one state alone at %s: the input has no state one trained step earlier, "
                "which would make the forecast better.",
                listing(alone, 4),
            )
        if ensemble and not ensemble.noisy:
            log.warning(
                "This model was not trained as an ensemble, so its members differ only by their initial states. "
                "Their spread is smaller than the error: do not read it as probabilities."
            )
        totals = [each.name for each in roles.outputs if each.aggregation == "sum"]
        if totals and not accumulates_along_one_path(plan, self.blueprint.timesteps):
            log.warning(
                "This schedule reaches its leads by different paths, so the totals of %s can fall from one lead to "
                "the next. To take their differences, use the default schedule or leave out --every.",
                listing(totals),
            )
        simulated = self.card.provenance.simulated or opened.simulated
        outline = Outline(grid, roles.outputs, tuple(starts), tuple(plan), members, simulated)
        return Forecast(outline, self._frames(opened, lags, plan, ensemble))

    def ensemble(self, members: int | None, seed: int = 0, perturbation: float | None = None) -> Ensemble | None:
        """Members differ by noise if the model was trained with it, and else by their initial states."""
        if members is None:
            if perturbation:
                raise TcwError("A perturbation needs an ensemble. Give --members too.")
            return None
        if perturbation is None:
            perturbation = 0.0 if self.card.stochastic else _PERTURBATION
        return Ensemble(members, seed, perturbation, self.card.stochastic, self.card.noise_scale)

    def schedule(self, steps: str | Schedule | None = None, ensemble: Ensemble | None = None) -> Schedule:
        if steps in (None, "default"):
            return parse_schedule(self.card.ensemble_schedule if ensemble else self.card.schedule)
        return parse_schedule(steps or "")

    def plan(
        self,
        lead: DurationLike,
        every: DurationLike | None = None,
        steps: str | Schedule | None = None,
        ensemble: Ensemble | None = None,
    ) -> Plan:
        """The paths to each lead. Without `every`, those on a single path given as `steps`, or at the shortest step."""
        last, timesteps = positive_duration(lead), self.blueprint.timesteps
        schedule = self.schedule(steps, ensemble)
        mix = make_plan(schedule, [last], timesteps)[last]
        if every is None and steps not in (None, "default") and len(mix) == 1 and not isinstance(schedule, PerLead):
            taken = (step for path in mix for step, count in path.runs for _ in range(count))
            return make_plan(schedule, accumulate(taken, initial=ZERO), timesteps)
        interval = timesteps[0] if every is None else positive_duration(every)
        return make_plan(schedule, regular_leads(last, interval), timesteps)

    def require_same_units(self, source: Source) -> None:
        """tcw converts the variables that it knows; any other must come as it did in training."""
        for trained in self.blueprint.roles.varying:
            given = source.variables.get(trained.name, trained)
            if given.units != trained.units:
                raise TcwError(f"{given.name} is in '{given.units}', but the model learned it in '{trained.units}'.")

    def _frames(
        self, source: Source, lags: dict[datetime, timedelta], plan: Plan, ensemble: Ensemble | None
    ) -> Iterator[Frame]:
        forecasts = len(lags) * (ensemble.members if ensemble else 1)
        require_host_memory(self.network, forecasts // len(lags))
        with progress_bar() as bar, compiled_if_worthwhile(self.network, plan, forecasts):
            task = bar.add_task("Forecasting", total=len(lags) * len(plan))
            for start, lag in lags.items():
                with _reading_input(), out_of_memory_advice("Give the job more memory."):
                    launch = Launch(self.network, source, {start: lag}, ensemble)
                for each in predict(self.network, launch, plan, to_host=True):
                    yield Frame(start, each.lead, each.window, each.values.numpy()[0])
                    bar.advance(task)
