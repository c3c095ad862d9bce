"""Misfortunes that befall a writing process. Each runs in a child of the tests."""

import os
import resource
import signal
from itertools import islice

import pytest
from writers.known import HOUR, START, frames_of, spec_of, write

from tcw_plugin.base.errors import TcwError
from tcw_plugin.grid.grid import Grid
from tcw_plugin.writers.writing import write_forecast

OUTLINE = spec_of(hours=(0, 6, 12, 18), grid=Grid.global_regular(1))


def fill_disk(out):
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    with pytest.raises(TcwError, match="Could not write"):
        write(out, OUTLINE)


def get_killed(out):
    def frames():
        yield from islice(frames_of(OUTLINE), 3)
        os.kill(os.getpid(), signal.SIGKILL)

    write_forecast(out, OUTLINE, frames())


def write_with_few_handles(out):
    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    write(out, spec_of(("msl",), range(100), starts=(START, START + HOUR)))
