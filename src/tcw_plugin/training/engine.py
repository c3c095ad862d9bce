"""Devices and processes, through Lightning Fabric."""

import torch
from lightning_fabric import Fabric

from tcw_plugin.base.errors import TcwError
from tcw_plugin.training.options import TrainingOptions


def start_fabric() -> Fabric:
    # The forecaster enters bf16 itself, around the network alone.
    fabric = Fabric(accelerator="cuda" if torch.cuda.is_available() else "cpu", devices=1, precision="32-true")
    fabric.launch()
    return fabric


def own_parts(fabric: Fabric, options: TrainingOptions) -> list[slice]:
    """The parts of each batch that this process takes, one after the other."""
    parts = fabric.world_size * options.accumulate
    if options.batch_size % parts:
        raise TcwError(
            f"training.batch_size ({options.batch_size}) must be a multiple of the {fabric.world_size} "
            f"process(es) times training.accumulate ({options.accumulate})."
        )
    size = options.batch_size // parts
    first = fabric.global_rank * options.accumulate
    return [slice(part * size, (part + 1) * size) for part in range(first, first + options.accumulate)]
