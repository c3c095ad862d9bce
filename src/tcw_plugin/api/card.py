"""A run's model card, for `tcw inspect`."""

from pathlib import Path
from typing import Any

from tcw_plugin.base.times import Period, format_duration
from tcw_plugin.data.roles import names


def is_run(path: str | Path) -> bool:
    path = Path(path).expanduser()
    return path.suffix == ".safetensors" or any((path / name).is_file() for name in ("model.safetensors", "run.json"))


def model_card(run: str | Path) -> dict[str, Any]:
    from tcw_plugin.model.checkpoint import load_checkpoint

    model, card = load_checkpoint(Path(run).expanduser())
    blueprint, made = card.blueprint, card.provenance
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "model": blueprint.options.model_dump(mode="json"),
        "grid": str(blueprint.grid),
        "variables": {role: list(names(group)) for role, group in vars(blueprint.roles).items() if group},
        "timesteps": [format_duration(step) for step in blueprint.timesteps],
        "schedule": card.schedule,
        "stochastic": card.stochastic,
        "noise_scale": card.noise_scale,
        "simulated": made.simulated,
        "training_period": str(Period(*made.training_period)),
        "validation_period": str(Period(*made.validation_period)),
        "optimiser_steps": card.updates,
        "validation": card.validation,
        "seed": made.seed,
        "fingerprint": made.fingerprint,
        "versions": made.versions,
    }
