"""What a step needs of its device's memory, and which settings would fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import psutil
import torch
from torch import Tensor

from tcw_plugin.base import ranks
from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.memory import machine_share
from tcw_plugin.data.sampling import Sampler
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.batches import read_batch
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.objective import Objective
from tcw_plugin.training.options import TrainingOptions

_GIB = 2**30
_WEIGHT_COPIES = 5  # themselves, their gradient, their average, and up to two moments
_MARGIN = 1.3  # for the backward pass's own tensors, and for gaps between allocations


def gibibytes_in_use(device: torch.device) -> float:
    """A GPU's peak, or this process's resident memory."""
    used = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else psutil.Process().memory_info().rss
    return used / _GIB


def room(device: torch.device) -> float:
    """Bytes that this process could still take, if it had its share of the device to itself."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return machine_share() - psutil.Process().memory_info().rss


@dataclass(frozen=True)
class Footprint:
    """In bytes. All but the weights are what the backward pass keeps of one step of one sample per network."""

    weights: int
    in_blocks: int
    blocks: int  # their number
    block_inputs: int
    elsewhere: int

    @classmethod
    def measure(
        cls, model: Forecaster, dataset: Dataset, options: TrainingOptions, device: torch.device
    ) -> "Footprint":
        """Run one sample through each network, counting the tensors that autograd would keep, and keeping none."""
        objective = Objective(model, options).to(device)
        samples = Sampler(dataset.training, options.timesteps, 0).batch(0, len(model.networks))
        batch = read_batch(dataset, samples).to(device)
        seen = WeakSet(tensor.untyped_storage() for tensor in (*objective.parameters(), *objective.buffers()))
        kept = {"in_blocks": 0, "block_inputs": 0, "elsewhere": 0}
        place = ["elsewhere"]

        def count(tensor: Tensor) -> None:
            if tensor.layout == torch.strided and (storage := tensor.untyped_storage()) not in seen:
                seen.add(storage)
                kept[place[-1]] += storage.nbytes()

        def enter(_: Any, arguments: tuple[Any, ...]) -> None:
            kept["block_inputs"] += arguments[0].nbytes
            place.append("in_blocks")

        def leave(*_: Any) -> None:
            place.pop()

        blocks = model.blocks
        with ExitStack() as hooks, torch.autograd.graph.saved_tensors_hooks(count, lambda nothing: nothing):
            for block in blocks:
                hooks.enter_context(block.register_forward_pre_hook(enter))
                hooks.enter_context(block.register_forward_hook(leave))
            objective(batch, options.loss, None)
        return cls(sum(parameter.nbytes for parameter in model.parameters()), blocks=len(blocks), **kept)

    def need(self, options: TrainingOptions, processes: int) -> float:
        """Bytes on each device, in the stage that needs most."""
        passes = options.batch_size // (processes * options.accumulate)
        steps = max([1, *(stage.members * stage.rollout for stage in options.stages)])
        kept: float = steps * (self.elsewhere + self.in_blocks)
        if options.recompute:
            members = max([1, *(stage.members for stage in options.stages)])
            kept = steps * (self.elsewhere + self.block_inputs) + members * self.in_blocks / max(1, self.blocks)
        return (
            _WEIGHT_COPIES * self.weights / (processes if options.strategy == "fsdp" else 1) + _MARGIN * passes * kept
        )

    def advice(self, options: TrainingOptions, processes: int, available: float) -> str:
        """The settings that cost least speed, of those that fit. None changes what the run computes."""
        own, now = options.batch_size // processes, self.need(options, processes)
        changes = (
            {"accumulate": parts, "recompute": recompute, "strategy": strategy}
            for strategy in dict.fromkeys((options.strategy, "fsdp" if processes > 1 else options.strategy))
            for recompute in (options.recompute, True)
            for parts in range(options.accumulate, own + 1)
            if own % parts == 0
        )
        facts = f"A step needs about {now / _GIB:.1f} GiB on each device, which has {available / _GIB:.1f} GiB free."
        for change in changes:
            need = self.need(options.model_copy(update=change), processes)
            if need < now and need <= available:
                settings = (
                    f"--set training.{k}={str(x).lower()}" for k, x in change.items() if x != getattr(options, k)
                )
                return f"{facts} With {' '.join(settings)} it needs about {need / _GIB:.1f} GiB, for the same result."
        return f"{facts} Even one sample at a time will not fit. {_SMALLER}"


_SMALLER = (
    "Use a larger model.embedding.size, a narrower model.backbone, fewer networks, rollout steps or members, "
    "or more devices with training.strategy=fsdp."
)


@contextmanager
def memory_advice(
    model: Forecaster, dataset: Dataset, options: TrainingOptions, device: torch.device
) -> Iterator[None]:
    """Turn a lack of memory in this block into the settings that would fit."""
    available, advice = room(device), _SMALLER
    try:
        footprint = Footprint.measure(model, dataset, options, device)
        advice = footprint.advice(options, ranks.count(), available)
        # A GPU reports that it is full. A full machine kills the process without a word.
        if device.type == "cpu" and footprint.need(options, ranks.count()) > available:
            raise MemoryError
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)):
            raise
        raise TcwError(f"Out of memory. {advice}") from None
