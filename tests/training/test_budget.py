"""`max_time` on a clock that ticks only when a network runs or a date is read, so that nothing here is timed."""

import re
from itertools import pairwise
from types import SimpleNamespace

import pytest
from tiny import random_source
from training.jobs import metrics, train_on

from tcw_plugin.model.network import Network


@pytest.fixture
def clock(monkeypatch):
    """A step of a forecast takes 0.05 s, and a sample of training three times that."""
    clock, forward = SimpleNamespace(now=0.0), Network.forward
    clock.monotonic = lambda: clock.now

    def ticking(self, features, *rest):
        clock.now += len(features) * (0.15 if self.training else 0.05)
        return forward(self, features, *rest)

    monkeypatch.setattr(Network, "forward", ticking)
    for module in ("budget", "loop", "validation"):
        monkeypatch.setattr(f"tcw_plugin.training.{module}.time", clock)
    return clock


def train_slowly(clock, out, start, *settings):
    source = random_source(count=1500)
    read = source.read

    def slow_at_first(*arguments):
        clock.now = max(clock.now, start)
        return read(*arguments)

    source.read = slow_at_first
    budget = "training.max_steps=", "training.max_time=200s", "training.compile=false", "training.validation_starts=64"
    return train_on(source, out, *budget, *settings)


@pytest.mark.parametrize(
    "settings", [[], ["training.stages=[{members: 2}]", "forecast.steps=24h"]], ids=["blend", "noise"]
)
def test_the_start_and_the_end_come_out_of_the_budget(clock, tmp_path, caplog, settings):
    caplog.set_level("INFO", "tcw")
    run = train_slowly(clock, tmp_path, 40, *settings)
    assert 185 < clock.now < 215  # in full, the end alone would take over 150 s
    assert 110 < metrics(run, timings=True)[-1]["seconds"] < 130
    assert metrics(run)[-1]["learning_rate"] < 1e-4


def test_a_budget_in_steps_fits_the_schedule_on_every_start(tmp_path, caplog):
    caplog.set_level("INFO", "tcw")
    train_on(random_source(count=1500), tmp_path, "training.validation_starts=25")
    assert re.search(r"schedule on (\d+) starts", caplog.text)[1] == "50"


def test_a_slow_start_still_leaves_half_of_the_budget_to_the_steps(clock, tmp_path, caplog):
    caplog.set_level("INFO", "tcw")
    run = train_slowly(clock, tmp_path, 500)
    assert metrics(run, timings=True)[-1]["seconds"] == pytest.approx(100, abs=1)
    assert "the run will take longer" in caplog.text


def test_compiling_takes_no_time_from_a_later_stage(clock, tmp_path, monkeypatch):
    forward, compiled = Network.forward, {1}  # the one sample whose memory is counted

    def slow_for_each_new_shape(self, features, *rest):
        if self.training and len(features) not in compiled:
            compiled.add(len(features))
            clock.now += 25
        return forward(self, features, *rest)

    monkeypatch.setattr(Network, "forward", slow_for_each_new_shape)
    monkeypatch.setattr("tcw_plugin.training.engine._compile", lambda _: None)
    stages = "training.stages=[{share: 0.2, members: 2}]"
    run = train_slowly(clock, tmp_path, 0, stages, "training.compile=true", "forecast.steps=24h")
    seconds = [row["seconds"] for row in metrics(run, timings=True)]
    assert compiled == {1, 4, 8}
    assert max(later - earlier for earlier, later in pairwise(seconds)) < 20
    assert 185 < clock.now < 215
