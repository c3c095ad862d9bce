"""Streams and events. Work is done at once, but each stream, and the host, may rely only on what it has waited for."""

import threading
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

import torch
from gpu.pretend.records import OUTCOME, here
from torch.utils._mode_utils import no_dispatch

DEVICE = torch.device("cuda", 0)

_ticks = count(1)
_lock = threading.RLock()
_thread = threading.local()
_streams = []
_finished = {}  # for each stream, the last tick that the host knows to be done
_downloads = []  # under way, as (mark, host tensor, its values)


class Mark(NamedTuple):
    """A place in a stream's queue."""

    stream: "Stream"
    tick: int


class Stream:
    device = DEVICE

    def __init__(self, device=None, priority=0):
        self.after = {}  # for each stream, the last tick that comes before this one's next work
        _streams.append(self)

    def enqueue(self):
        self.after[self] = tick = next(_ticks)
        return Mark(self, tick)

    def follows(self, mark):
        return mark.tick <= max(self.after.get(mark.stream, 0), _finished.get(mark.stream, 0))

    def record_event(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        _advance(self.after, event.after)

    def wait_stream(self, stream):
        _advance(self.after, stream.after)

    def synchronize(self):
        wait("Stream.synchronize", self)


class Event:
    def __init__(self, enable_timing=False, blocking=False):
        self.after = {}

    def record(self, stream=None):
        self.after = (stream or current()).after.copy()

    def wait(self, stream=None):
        (stream or current()).wait_event(self)

    def synchronize(self):
        """Not counted as a wait, since the work queued after the event keeps the device busy."""
        _finish(self.after)

    def query(self):
        self.synchronize()
        return True


DEFAULT = Stream()


def current(device=None):
    return getattr(_thread, "stream", DEFAULT)


@contextmanager
def using(stream):
    before = current()
    _thread.stream = stream or before
    try:
        yield
    finally:
        _thread.stream = before


def wait(what, stream=None):
    """The host waits for all that a stream has queued."""
    with _lock:
        OUTCOME.waits[here(what)] += 1
    _finish((stream or current()).after)


def synchronize(device=None):
    everything = Stream()
    for stream in _streams:
        everything.wait_stream(stream)
    _streams.remove(everything)
    wait("synchronize", everything)


def withhold(host, mark):
    """Keep a download's values out of its host tensor until the host has waited for them."""
    with _lock:
        _downloads.append((mark, host.detach(), host.clone()))
        _spoil(host)


@contextmanager
def delivered(host):
    """Show the downloads into this tensor that the current stream would find done."""
    with _lock:
        own = (each for each in _downloads if each[1].untyped_storage() is host.untyped_storage())
        done = [(target, values) for mark, target, values in own if current().follows(mark)]
        for target, values in done:
            target.copy_(values)
        try:
            yield
        finally:
            for target, _ in done:
                _spoil(target)


def _spoil(host):
    host.fill_(torch.nan if host.is_floating_point() or host.is_complex() else 99)


def _advance(ticks, to):
    with _lock:
        ticks.update({stream: max(tick, ticks.get(stream, 0)) for stream, tick in to.copy().items()})


def _finish(ticks):
    with _lock, no_dispatch():
        _advance(_finished, ticks)
        under_way, _downloads[:] = _downloads[:], []
        for mark, host, values in under_way:
            if mark.tick <= _finished.get(mark.stream, 0):
                host.data.copy_(values)  # autograd must not take this for a change
            else:
                _downloads.append((mark, host, values))
