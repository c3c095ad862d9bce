"""Which storages are on the device, and which of the host's are pinned."""

import weakref
from dataclasses import dataclass, field
from threading import RLock

import torch
from gpu.pretend import streams
from gpu.pretend.records import CARD, OUTCOME, here


@dataclass
class Usage:
    live: int = 0
    peak: int = 0  # since it was last reset


USAGE = Usage()
_lock = RLock()
_blocks = {}  # by the id of their storage
_pinned = {}  # from first address to end; addresses, so that they hold through NumPy too


@dataclass
class Block:
    """One allocation, and what the streams have done with it."""

    size: int
    owner: streams.Stream
    written: streams.Mark | None = None
    guests: dict = field(default_factory=dict)  # other streams' latest uses, as (mark, site)
    recorded: set = field(default_factory=set)  # the streams given to record_stream

    def use(self, mark, what):
        if self.written and not mark.stream.follows(self.written):
            raise RuntimeError(f"{what} uses a tensor from another stream, which this stream has not waited for")
        if mark.stream is not self.owner:
            self.guests[mark.stream] = mark, here(what)


def block_of(values):
    """The block that holds these values. It is allocated when they are first seen."""
    storage = values.untyped_storage()
    with _lock:
        if id(storage) not in _blocks:
            size = storage.nbytes()
            if USAGE.live + size > CARD.memory:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
            USAGE.live += size
            USAGE.peak = max(USAGE.peak, USAGE.live)
            OUTCOME.peak_memory = max(OUTCOME.peak_memory, USAGE.live)
            _blocks[id(storage)] = Block(size, streams.current())
            weakref.finalize(storage, _free, id(storage))
        return _blocks[id(storage)]


def _free(key):
    with _lock:
        block = _blocks.pop(key)
        USAGE.live -= block.size
    # The allocator hands the block straight back to its own stream, unless it was told of the others.
    for stream, (mark, site) in block.guests.items():
        if stream not in block.recorded and not block.owner.follows(mark):
            OUTCOME.early_frees[site] += 1


def pin(tensor):
    storage = tensor.untyped_storage()
    _pinned[storage.data_ptr()] = storage.data_ptr() + storage.nbytes()
    weakref.finalize(storage, _pinned.pop, storage.data_ptr(), None)
    return tensor


def is_pinned(tensor):
    address = tensor.untyped_storage().data_ptr()
    return any(first <= address < end for first, end in _pinned.copy().items())
