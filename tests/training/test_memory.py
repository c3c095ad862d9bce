import re
from types import SimpleNamespace

import pytest
import torch
from tiny import CONFIG, random_model, random_source
from training.jobs import largest_difference, train_on

from tcw_plugin import TcwError
from tcw_plugin.config.reading import read_config
from tcw_plugin.data.roles import Roles
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.memory import Footprint
from tcw_plugin.training.objective import Objective
from tcw_plugin.training.options import TrainingOptions

GIB = 2**30
# Per sample, 10 GiB are kept, or 3 with recomputation; and 5 GiB for the weights and their four companions.
LARGE = Footprint(weights=GIB, in_blocks=9 * GIB, blocks=9, block_inputs=GIB, elsewhere=GIB)


@pytest.mark.parametrize(
    ("free", "processes", "advice"),
    [
        (60, 1, "With --set training.accumulate=2 it needs about 57.0 GiB"),
        (20, 1, "With --set training.accumulate=8 it needs about 18.0 GiB"),
        (15, 1, "With --set training.accumulate=4 --set training.recompute=true it needs about 12.8 GiB"),
        (8, 4, "--set training.accumulate=2 --set training.recompute=true --set training.strategy=fsdp it needs"),
        (8, 1, "Even one sample at a time will not fit"),
        # It ran out although the estimate fits, so the advice must still need less.
        (200, 1, "With --set training.accumulate=2 it"),
    ],
)
def test_the_advice_is_the_cheapest_change_that_fits(free, processes, advice):
    assert advice in LARGE.advice(TrainingOptions(max_steps=1, accumulate=1, recompute=False), processes, free * GIB)


@pytest.mark.parametrize(
    ("given", "free", "chosen"),
    [
        ({}, 200, (1, False)),
        ({}, 60, (2, False)),
        ({}, 15, (4, True)),
        ({}, 1, (8, True)),
        ({"accumulate": 2}, 30, (2, True)),
        ({"recompute": False}, 15, (8, False)),
        ({"accumulate": 1, "recompute": False}, 1, (1, False)),
    ],
)
def test_the_fastest_settings_that_fit_are_chosen_unless_they_are_set(given, free, chosen):
    fitted = LARGE.fitted(TrainingOptions(max_steps=1, **given), 1, free * GIB)
    assert (fitted.accumulate, fitted.recompute) == chosen


def test_the_stage_that_needs_most_decides():
    options = TrainingOptions(max_steps=1, batch_size=1, stages=[{"rollout": 4}, {"rollout": 2, "members": 3}])
    assert LARGE.need(options, 1) == pytest.approx((5 + 1.3 * 6 * 10) * GIB)


def test_the_footprint_counts_each_block():
    source = random_source()
    dataset, options = Dataset.split(source, Roles.assign(source), None, None), read_config(CONFIG).training
    one, three = (
        Footprint.measure(random_model(source, f"model.backbone.depth={depth}"), dataset, options, torch.device("cpu"))
        for depth in (1, 3)
    )
    tokens = 4 * 6 * 16 * 4  # rows, columns, width, bytes
    assert (one.block_inputs, three.block_inputs) == (tokens, 3 * tokens)
    assert three.in_blocks == pytest.approx(3 * one.in_blocks, rel=0.01)  # they share the context
    assert three.elsewhere == one.elsewhere
    assert one.in_blocks > 16 * tokens  # the MLP alone keeps 9


def test_a_run_fits_itself_to_the_machine_or_is_refused_with_advice_that_works(tmp_path, monkeypatch, caplog):
    source = random_source()
    roomy = train_on(source, tmp_path / "roomy")
    monkeypatch.setattr("tcw_plugin.training.planning.room", lambda _: 350_000)
    caplog.set_level("INFO", "tcw")
    with pytest.raises(TcwError, match=r"^Out of memory") as raised:
        train_on(source, tmp_path / "run", "training.accumulate=1", "training.recompute=false")
    assert not (tmp_path / "run").exists()
    assert "Computing the statistics" not in caplog.text
    advised = re.findall(r"'(training\S+?)'", str(raised.value))
    assert advised
    assert largest_difference(train_on(source, tmp_path / "run", *advised), roomy) < 1e-5
    caplog.clear()
    assert largest_difference(train_on(source, tmp_path / "by itself"), roomy) < 1e-5
    assert re.search(r"with each batch in [24] parts", caplog.text)


@pytest.mark.parametrize(
    ("scarce", "value", "message"),
    [
        ("free_memory", 1000, "The statistics and climatology of this data need about"),
        ("shutil.disk_usage", SimpleNamespace(free=1000), "The run needs about .* more in"),
    ],
)
def test_memory_and_disk_are_checked_before_any_date_is_read(tmp_path, monkeypatch, scarce, value, message):
    monkeypatch.setattr(f"tcw_plugin.training.planning.{scarce}", lambda *_: value)
    monkeypatch.delattr("tcw_plugin.api.training.prepare")
    with pytest.raises(TcwError, match=message):
        train_on(random_source(), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def full_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("fail", [full_gpu, lambda: torch.empty(2**60, dtype=torch.uint8)])
def test_an_allocation_that_fails_gives_advice(tmp_path, monkeypatch, fail):
    forward = Objective.forward

    def failing(self, batch, *rest):
        return fail() if len(batch.samples) > 2 else forward(self, batch, *rest)

    monkeypatch.setattr(Objective, "forward", failing)
    with pytest.raises(
        TcwError, match=r"^Out of memory( on the GPU)?\. .* With `overrides=\['training.accumulate=2'\]` it"
    ):
        train_on(random_source(), tmp_path / "run")
