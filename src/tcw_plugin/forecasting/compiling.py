"""Compiling a model's blocks for forecasts, when the job is long enough to repay the wait."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from tcw_plugin.forecasting.plan import Plan, count_steps
from tcw_plugin.model.compiler import Compiler
from tcw_plugin.model.forecaster import Forecaster

# Compiling takes up to 20 s and saves about a third, so it pays from a minute's work: on an H100, this much.
# Counting operations, not seconds, gives the same job the same numbers every time.
_WORTHWHILE_FLOPS = {"cuda": 1.4e16, "cpu": float("inf")}


def compiled_if_worthwhile(model: Forecaster, plan: Plan, forecasts: int) -> AbstractContextManager[None]:
    """For `forecasts` runs of the plan, counting each member of each start."""
    steps = forecasts * count_steps(plan)
    weights = sum(weight.numel() for block in _blocks(model) for weight in block.parameters())
    flops = 2 * weights * model.tokens.grid.size * steps
    return compiled(model) if flops >= _WORTHWHILE_FLOPS[model.device.type] else nullcontext()


@contextmanager
def compiled(model: Forecaster) -> Iterator[None]:
    """The blocks share one graph, which torch keeps for the next job."""
    compiler = Compiler()
    for block in _blocks(model):
        block.forward = compiler(block.forward)
    try:
        yield
    finally:
        for block in _blocks(model):
            vars(block).pop("forward", None)


def _blocks(model: Forecaster) -> list[torch.nn.Module]:
    """Unlike `model.blocks`, without those of a head, which have another shape and would need their own graph."""
    return [block for network in model.networks for block in network.backbone.blocks]
