"""`train`: from a config and data to a run folder."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

import torch

from tcw_plugin.api.inputs import Inputs, as_list
from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.progress import log
from tcw_plugin.config.reading import ConfigLike, read_config
from tcw_plugin.config.schema import Config
from tcw_plugin.data.climatology import spans_a_year
from tcw_plugin.data.opening import Input, Selection, open_prepared
from tcw_plugin.data.roles import Roles, names
from tcw_plugin.data.statistics import compute_statistics
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.checkpoint import Card, Provenance, load_checkpoint, save_checkpoint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.engine import start_fabric
from tcw_plugin.training.loop import Trainer
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.validation import Validator
from tcw_plugin.verification.baseline import Climatology

_RECORDED_PACKAGES = ("tcw-plugin", "torch", "lightning-fabric", "numpy", "zarr", "safetensors")


def train(
    config: ConfigLike, data: "Inputs | None" = None, out: str | Path = "run", overrides: Sequence[str] = ()
) -> Path:
    """Train a model into the folder `out`, or resume the run there. `data` replaces the config's paths."""
    config = read_config(config, overrides)
    inputs = as_list(data) if data is not None else config.data.paths
    folder = RunFolder(Path(out))
    folder.check(config.model_dump(mode="json"))
    dataset = open_dataset(config, inputs)
    card = Card(blueprint=make_blueprint(config, dataset), provenance=_provenance(config, dataset, inputs))
    folder.check(card.provenance.config, card.provenance.fingerprint)

    roles, timesteps = dataset.roles, card.blueprint.timesteps
    climatology = Climatology.fit(dataset.source, dataset.training.times, roles.outputs, dataset.frequency)
    statistics = compute_statistics(
        dataset.source, dataset.training, roles, timesteps, card.blueprint.anomalies, climatology.coefficients
    )
    torch.manual_seed(config.training.seed)
    model = Forecaster(card.blueprint, statistics)
    fabric = start_fabric()
    validator = Validator(fabric, dataset, climatology, config.training)
    trainer = Trainer(fabric, model, card, dataset, validator, config.training, folder)

    with folder.claimed(card.provenance) if fabric.is_global_zero else nullcontext():
        if fabric.is_global_zero:
            _announce(model, dataset)
            climatology.save(folder.climatology, card.provenance.fingerprint)
        trainer.fit()
        fabric.barrier()
        best, card = load_checkpoint(folder.checkpoint)
        single = ensemble = config.forecast.steps
        if single is None:
            log.info("Choosing the default schedule on the validation period.")
            candidates, horizon = config.forecast.candidates, config.forecast.horizon
            single, ensemble = validator.choose_schedules(best.to(fabric.device), candidates, horizon)
        if fabric.is_global_zero:
            schedules = {"schedule": str(single), "ensemble_schedule": str(ensemble)}
            save_checkpoint(folder.checkpoint, best, card.model_copy(update=schedules))
    return folder.path


def open_dataset(config: Config, inputs: Sequence[Input]) -> Dataset:
    if not inputs:
        raise TcwError("No data was given. Name it after the config, or set data.paths.")
    data = config.data
    selection = Selection(data.wanted, data.period, data.frequency, data.grid, data.member)
    source = open_prepared(inputs, selection)
    roles = Roles.assign(source, data.diagnostic, data.forcing, data.static)
    dataset = Dataset.split(source, roles, data.train, data.validation)
    dataset.check(config.training)
    return dataset


def make_blueprint(config: Config, dataset: Dataset) -> Blueprint:
    if strays := set(config.model.anomalies) - set(names(dataset.roles.prognostic)):
        raise TcwError(f"model.anomalies names {listing(sorted(strays))}, which the model does not carry forward.")
    for choice in config.model.choices.values():
        choice.check_grid(dataset.source.grid)
    day_of_year = config.model.day_of_year
    return Blueprint(
        options=config.model,
        grid=dataset.source.grid,
        roles=dataset.roles,
        timesteps=tuple(config.training.timesteps),
        day_of_year=spans_a_year(dataset.training.times) if day_of_year is None else day_of_year,
        noisy=any(stage.members > 1 for stage in config.training.stages),
    )


def _provenance(config: Config, dataset: Dataset, inputs: Sequence[Input]) -> Provenance:
    packages = {kind: choice.package for kind, choice in config.model.choices.items()}
    resolved = config.model_dump(mode="json")
    # Checkpoints get passed around, and URLs and requests can hold keys, so only local paths are recorded.
    local = [each for each in inputs if isinstance(each, str | Path) and "://" not in str(each)]
    resolved["data"]["paths"] = [str(Path(each).absolute()) for each in local]
    return Provenance(
        config=resolved,
        seed=config.training.seed,
        versions={name: version(name) for name in (*_RECORDED_PACKAGES, *packages.values())},
        packages=packages,
        fingerprint=dataset.fingerprint(),
        simulated=dataset.source.simulated,
        frequency=dataset.frequency,
        training_period=astuple(dataset.training.period),
        validation_period=astuple(dataset.validation.period),
    )


def _announce(model: Forecaster, dataset: Dataset) -> None:
    log.info(
        "Training %.2fM parameters on %s%s, on %s.\nTraining period %s; validation period %s.",
        sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        "simulated " * dataset.source.simulated,
        listing(names(dataset.roles.varying)),
        dataset.source.grid,
        dataset.training.period,
        dataset.validation.period,
    )
