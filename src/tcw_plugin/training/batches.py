"""Samples read into tensors, ahead of the step that needs them."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, chain

import torch
from torch import Tensor

from tcw_plugin.base.devices import CPU
from tcw_plugin.base.machine import cores, machine_share
from tcw_plugin.base.threads import overlapped
from tcw_plugin.base.transfers import Upload, one_ahead, staging_buffer
from tcw_plugin.data.roles import names
from tcw_plugin.data.sampling import Sample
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

    @property
    def tensors(self) -> list[Tensor]:
        return [*vars(self.history).values(), self.dts, self.targets, self.forcings]

    @classmethod
    def of(cls, samples: Sequence[Sample], tensors: Sequence[Tensor]) -> "Batch":
        return cls(samples, History(*tensors[:4]), *tensors[4:])

    def to(self, device: torch.device) -> "Batch":
        return Batch.of(self.samples, Upload(self.tensors, device).result())


def read_batch(dataset: Dataset, samples: Sequence[Sample], device: torch.device = CPU) -> Batch:
    """On the host, ready to go to the `device`. Each field is copied once, from its store's chunk to its place."""
    source, roles = dataset.source, dataset.roles
    size, steps, points = len(samples), len(samples[0].dts), source.grid.size
    state, previous = (staging_buffer((size, len(roles.prognostic), points), device) for _ in range(2))
    targets = staging_buffer((size, steps, len(roles.outputs), points), device)
    forcings = staging_buffer((size, steps, len(roles.forcing), points), device)
    for index, sample in enumerate(samples):
        # In order of time, since a thread keeps its latest chunk.
        source.read(sample.start - sample.lag, names(roles.prognostic), previous.numpy()[index])
        source.read(sample.start, names(roles.prognostic), state.numpy()[index])
        times: list[datetime] = list(accumulate(sample.dts, initial=sample.start))  # type: ignore[arg-type]
        for step, dt in enumerate(sample.dts):
            if roles.forcing:
                source.read(times[step], names(roles.forcing), forcings.numpy()[index, step])
            source.read_window(times[step + 1], dt, names(roles.outputs), targets.numpy()[index, step])
    lag, start = seconds([s.lag for s in samples]), seconds([s.start for s in samples])
    dts = torch.stack([seconds(sample.dts) for sample in samples])
    return Batch(samples, History(state, previous, lag, start), dts, targets, forcings)


def gpu_readers(dataset: Dataset, samples: Sequence[Sample]) -> int:
    """Threads, each a batch ahead: a GPU takes samples faster than a core can decompress them."""
    states = len(samples) * (2 + len(samples[0].dts))
    fitting = int(_PINNED_SHARE * machine_share() / (states * dataset.source.state_bytes))
    return max(1, min(cores(), fitting, _MOST_READERS))


def prefetched(
    dataset: Dataset, parts: Iterator[Sequence[Sample]], device: torch.device
) -> Generator[Batch, None, None]:
    """A batch on the device for each of an endless series of parts. A GPU fetches the next while it works on one."""
    first = next(parts)
    readers = gpu_readers(dataset, first) if device.type == "cuda" else 1
    with closing(overlapped(partial(read_batch, dataset, device=device), chain([first], parts), readers)) as batches:
        uploads = ((batch.samples, Upload(batch.tensors, device)) for batch in batches)
        for samples, upload in one_ahead(uploads, device):
            yield Batch.of(samples, upload.result())
