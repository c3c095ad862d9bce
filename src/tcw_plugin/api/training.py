"""`train`: from a config and data to a run folder."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from tcw_plugin.api.inputs import Inputs, as_list
from tcw_plugin.api.run_records import Reporter, describe
from tcw_plugin.base import ranks
from tcw_plugin.base.devices import out_of_memory_advice
from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.progress import log
from tcw_plugin.base.stopping import stop_requests, stoppable
from tcw_plugin.config.reading import ConfigLike, read_config
from tcw_plugin.config.schema import Config
from tcw_plugin.data.climatology import spans_a_year
from tcw_plugin.data.opening import Input, Selection, open_prepared
from tcw_plugin.data.roles import Roles, names
from tcw_plugin.data.statistics import Statistics
from tcw_plugin.model.checkpoint import CheckpointMetadata, load_checkpoint, save_checkpoint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.spec import ModelSpec
from tcw_plugin.training.budget import Budget
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.defaults import Defaults
from tcw_plugin.training.engine import running_fabric
from tcw_plugin.training.fine_tuning import Parent
from tcw_plugin.training.loop import Trainer
from tcw_plugin.training.planning import plan_training
from tcw_plugin.training.preparation import prepare
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.step import Stepper
from tcw_plugin.training.trackers import require_trackers
from tcw_plugin.training.validation import Validator
from tcw_plugin.training.whitening import calibrate
from tcw_plugin.writers.grib.codes import warn_of_unwritable


def train(
    config: ConfigLike,
    data: "Inputs | None" = None,
    out: str | Path = "run",
    overrides: Sequence[str] = (),
    *,
    device: str | torch.device | None = None,
) -> Path:
    """Train a model into the folder `out`, or resume the run there. `data` replaces the config's paths."""
    config = read_config(config, overrides)
    inputs = as_list(data) if data is not None else config.data.paths
    require_trackers(config.training.trackers)
    parent = Parent.load(config.training.start_from) if config.training.start_from else None
    if parent:
        config = _inheriting(config, parent)
    folder = RunFolder(Path(out).expanduser(), lambda stored: read_config(stored).model_dump(mode="json"))
    with stoppable(), running_fabric(config.training, device) as fabric, ExitStack() as claim:
        ranks.on_first(lambda: claim.enter_context(folder.claimed(config.model_dump(mode="json"))))
        budget = Budget(config.training.max_time)
        dataset = _open_in_turn(config, inputs, budget)
        spec = make_model_spec(config, dataset, parent)
        options, advice = plan_training(spec, dataset, config.training, fabric.device, folder.path)
        metadata = CheckpointMetadata(
            spec=spec, provenance=ranks.on_first(lambda: describe(config, dataset, inputs, parent))
        )
        ranks.on_first(lambda: folder.begin(metadata.provenance))
        with out_of_memory_advice("Give the job more memory, or hold less data in it with TCW_MEMORY=0."):
            statistics, climatology = prepare(dataset, metadata, folder)
            model = _first_model(config, spec, dataset, statistics, parent, folder)
            _announce(model, dataset)
            validator = Validator(dataset, climatology, options)
            validator.check(model)
        defaults = Defaults(validator, config.forecast.steps, config.forecast.candidates, config.forecast.horizon)
        reporter = Reporter(folder, metadata.provenance, options)

        def seconds_for_steps(timed: Forecaster) -> float:
            return budget.for_steps(validator.seconds(timed), defaults.seconds(timed))

        with out_of_memory_advice(advice):
            stepper = Stepper(fabric, model, dataset, options)
            Trainer(stepper, validator, metadata, folder, reporter, seconds_for_steps).fit()
            ranks.on_first(lambda: reporter(stepper.state.metrics.rows, finished=True))
            best, metadata = load_checkpoint(folder.checkpoint)
            best.to(fabric.device).set_precision(stepper.forecast_precision)
            metadata = defaults.fit(best, metadata, budget.share_of_defaults(lambda: defaults.seconds(best)))
        with stop_requests():  # by now it is quicker to finish than to stop
            ranks.on_first(lambda: save_checkpoint(folder.checkpoint, best, metadata))
            ranks.on_first(lambda: folder.finish(metadata.provenance))
    return folder.path


def open_dataset(config: Config, inputs: Sequence[Input], once_stored: Callable[[], None] = lambda: None) -> Dataset:
    if not inputs:
        raise TcwError("No data was given. Name it after the config, or set data.paths.")
    data = config.data
    selection = Selection(
        data.wanted, data.period, data.frequency, data.grid, data.member, use_forecasts=data.use_forecasts
    )
    source = open_prepared(inputs, selection, once_stored)
    roles = Roles.assign(source, data.diagnostic, data.forcing, data.static)
    dataset = Dataset.split(source, roles, data.train, data.validation)
    dataset.check(config.training)
    return dataset


def make_model_spec(config: Config, dataset: Dataset, parent: Parent | None = None) -> ModelSpec:
    if strays := set(config.model.anomalies) - set(names(dataset.roles.prognostic)):
        raise TcwError(f"model.anomalies names {listing(sorted(strays))}, which the model does not carry forward.")
    for choice in config.model.choices.values():
        choice.check_grid(dataset.source.grid)
    day_of_year = config.model.day_of_year
    if day_of_year is None and parent and parent.metadata.spec.day_of_year:
        day_of_year = True
    return ModelSpec(
        options=config.model,
        grid=dataset.source.grid,
        roles=dataset.roles,
        timesteps=tuple(config.training.timesteps),
        forcing_window=dataset.frequency if any(each.aggregation for each in dataset.roles.forcing) else None,
        day_of_year=spans_a_year(dataset.training.times) if day_of_year is None else day_of_year,
        noisy=config.training.has_ensemble_stage,
    )


def _inheriting(config: Config, parent: Parent) -> Config:
    """With the parent's design, unless the config has one. A number of networks alone is no design."""
    inherited = parent.metadata.spec.options
    if config.model.model_fields_set == {"networks"}:
        inherited = inherited.model_copy(update={"networks": config.model.networks})
    elif "model" in config.model_fields_set:
        return config
    return read_config(config.model_copy(update={"model": inherited}))


def _open_in_turn(config: Config, inputs: Sequence[Input], budget: Budget) -> Dataset:
    """The first rank fills the cache, and the others then find it there. The budget starts once it is there."""
    opened: list[Dataset] = []
    ranks.on_first(lambda: opened.append(open_dataset(config, inputs, budget.start)))
    return opened[0] if opened else open_dataset(config, inputs)


def _first_model(
    config: Config,
    spec: ModelSpec,
    dataset: Dataset,
    statistics: Statistics,
    parent: Parent | None,
    folder: RunFolder,
) -> Forecaster:
    torch.manual_seed(config.training.seed)
    model = Forecaster(spec, parent.merged(statistics, spec) if parent else statistics)
    calibrate(model, dataset)
    if parent:
        account = parent.pass_weights_to(model)
        ranks.on_first(lambda: folder.write(folder.kept_weights, account))
    return model


def _announce(model: Forecaster, dataset: Dataset) -> None:
    log.info(
        "Training %.2fM parameters on %s%s, on %s%s.\nTraining period %s; validation period %s.",
        sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        "simulated " * dataset.source.simulated,
        listing(names(dataset.roles.varying)),
        dataset.source.grid,
        f", in {ranks.count()} processes" * (ranks.count() > 1),
        dataset.training.period,
        dataset.validation.period,
    )
    warn_of_unwritable(dataset.roles.outputs)
