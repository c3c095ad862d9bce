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

    model, metadata = load_checkpoint(Path(run).expanduser())
    spec, made = metadata.spec, metadata.provenance
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "model": spec.options.model_dump(mode="json"),
        "grid": str(spec.grid),
        "variables": {role: list(names(group)) for role, group in vars(spec.roles).items() if group},
        "timesteps": [format_duration(step) for step in spec.timesteps],
        "schedule": metadata.schedule,
        "stochastic": metadata.stochastic,
        "noise_scale": metadata.noise_scale,
        "simulated": made.simulated,
        "training_period": str(Period(*made.training_period)),
        "validation_period": str(Period(*made.validation_period)),
        "optimiser_steps": metadata.updates,
        "validation": metadata.validation,
        "seed": made.seed,
        "fingerprint": made.fingerprint,
        "versions": made.versions,
    }
