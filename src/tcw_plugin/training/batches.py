"""Samples read into tensors, ahead of the step that needs them."""

import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, chain, islice

import torch
from torch import Tensor

from tcw_plugin.data.memory import machine_share
from tcw_plugin.data.roles import names
from tcw_plugin.data.sampling import Sample
from tcw_plugin.data.source import Values
from tcw_plugin.model.history import History, seconds
from tcw_plugin.training.dataset import Dataset

_MOST_READERS = 32
_PINNED_SHARE = 0.2  # of a process's memory; pinning may round each tensor up to twice its size


@dataclass(frozen=True)
class Batch:
    samples: Sequence[Sample]
    history: History
    dts: Tensor  # (batch, step)
    targets: Tensor  # (batch, step, output, point)
    forcings: Tensor  # (batch, step, forcing, point)

    def to(self, device: torch.device) -> "Batch":
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        return Batch(self.samples, self.history.map(moved), *map(moved, (self.dts, self.targets, self.forcings)))


def read_batch(dataset: Dataset, samples: Sequence[Sample], pinned: bool = False) -> Batch:
    source, roles = dataset.source, dataset.roles
    size, steps, points = len(samples), len(samples[0].dts), source.grid.size

    def empty(*shape: int) -> tuple[Tensor, Values]:
        tensor = torch.empty(*shape, points, pin_memory=pinned)
        return tensor, tensor.numpy()

    states, state_values = empty(2, size, len(roles.prognostic))
    targets, target_values = empty(size, steps, len(roles.outputs))
    forcings, forcing_values = empty(size, steps, len(roles.forcing))
    for index, sample in enumerate(samples):
        for slot, time in enumerate((sample.start, sample.start - sample.lag)):
            state_values[slot, index] = source.read(time, names(roles.prognostic))
        times: list[datetime] = list(accumulate(sample.dts, initial=sample.start))  # type: ignore[arg-type]
        for step, dt in enumerate(sample.dts):
            target_values[index, step] = source.read_window(times[step + 1], dt, names(roles.outputs))
            if roles.forcing:
                forcing_values[index, step] = source.read(times[step], names(roles.forcing))
    lag, start = seconds([s.lag for s in samples]), seconds([s.start for s in samples])
    dts = torch.stack([seconds(sample.dts) for sample in samples])
    return Batch(samples, History(states[0], states[1], lag, start), dts, targets, forcings)


def gpu_readers(dataset: Dataset, samples: Sequence[Sample]) -> int:
    """Threads, each a batch ahead: a GPU takes samples faster than a core can decompress them."""
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    fields = len(samples) * (2 + len(samples[0].dts)) * len(dataset.roles.varying)
    fitting = int(_PINNED_SHARE * machine_share() / (4 * fields * dataset.source.grid.size))
    return max(1, min(cores, fitting, _MOST_READERS))


def prefetched(
    dataset: Dataset, parts: Iterator[Sequence[Sample]], device: torch.device
) -> Generator[Batch, None, None]:
    """A batch for each of an endless series of parts, in their order."""
    first, pinned = next(parts), device.type == "cuda"
    readers = gpu_readers(dataset, first) if pinned else 1
    # A new thread starts on the first GPU, where every rank would otherwise take memory to pin its batches.
    with ThreadPoolExecutor(readers, initializer=partial(torch.cuda.set_device, device) if pinned else None) as pool:
        reads = (pool.submit(read_batch, dataset, samples, pinned) for samples in chain([first], parts))
        ahead = deque(islice(reads, readers))
        for read in reads:
            ahead.append(read)
            yield ahead.popleft().result()
