from contextlib import nullcontext
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny import START, H, random_source
from training.jobs import largest_difference, metrics, sets, steepen, succeed, train_on, weights, write_config

from tcw_plugin import TcwError
from tcw_plugin.base.times import format_time
from tcw_plugin.data.roles import Roles
from tcw_plugin.data.sampling import Sample
from tcw_plugin.training.batches import read_batch
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.faults import report_skipped
from tcw_plugin.training.state import TrainingState


@pytest.mark.parametrize("value", [np.inf, -np.inf, 9.97e36])
def test_an_unusable_value_is_named_before_it_spoils_the_statistics(tmp_path, value):
    source = random_source()
    source.fields["msl"][21, 5] = value
    with pytest.raises(TcwError, match=f"^msl at {format_time(START + 21 * 6 * H)} has values that are infinite"):
        train_on(source, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture
def drawn(monkeypatch):
    """Each step's samples. `drawn.before[step]` is called with them before they are read."""

    class Drawn(list):
        before = {}  # noqa: RUF012

    steps = Drawn()

    def reading(dataset, samples, device):
        steps.append(samples)
        steps.before.get(len(steps), lambda _: None)(samples)
        return read_batch(dataset, samples, device)

    monkeypatch.setattr("tcw_plugin.training.batches.read_batch", reading)
    return steps


def assert_only_finite_is_saved(run):
    for name in ("model.safetensors", "resume.safetensors"):
        tensors = load_file(run / name)
        assert all(x.isfinite().all() for key, x in tensors.items() if not key.startswith("statistics/"))


@pytest.mark.parametrize("loss", ["mse", "mae"])  # the second has a finite gradient all the same
def test_a_step_whose_loss_is_not_finite_is_skipped_and_its_date_and_variable_named(tmp_path, drawn, caplog, loss):
    source = random_source(count=400)

    def spoil(samples):
        source.fields["2t"][source.index[samples[2].start + samples[2].dts[0]], 7] = np.inf

    drawn.before[5] = spoil
    run = train_on(source, tmp_path, "training.validations=6", f"training.loss={loss}")
    start, target = drawn[4][2].start, drawn[4][2].start + drawn[4][2].dts[0]
    assert (
        f"The loss of 2t is not finite at step 5, in the samples that start at {format_time(start)}. "
        f"That step is skipped. 2t at {format_time(target)} has values that are infinite"
    ) in caplog.text
    assert [row.get("skipped") for row in metrics(run)] == [None] * 4 + [1, None]
    assert all(np.isfinite(row.get("loss", 0)) for row in metrics(run))
    assert all(weight.isfinite().all() for weight in weights(run).values())


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_a_skipped_step_leaves_the_weights_and_the_optimisers_as_they_were(tmp_path, monkeypatch, precision):
    states, update = [], TrainingState.update

    def recording(self, *arguments):
        update(self, *arguments)
        held = (x for each in self.optimisers for own in each.state.values() for x in own.values())
        states.append(torch.cat([x.detach().flatten() for x in (*self.model.parameters(), *held)]))

    monkeypatch.setattr(TrainingState, "update", recording)
    steepen({4}, monkeypatch.setattr)
    train_on(random_source(), tmp_path, f"training.precision={precision}")
    assert [torch.equal(*pair) for pair in pairwise(states)] == [False, False, True, False, False]


def test_gradients_that_are_often_not_finite_stop_the_run(tmp_path, monkeypatch):
    steepen({4, 5}, monkeypatch.setattr)
    with pytest.raises(
        TcwError, match=r"^The gradient is not finite at step 5, .* 2 of the last 5 .* lower training.l"
    ):
        train_on(random_source(), tmp_path, "training.validations=6")
    assert_only_finite_is_saved(tmp_path)


@pytest.mark.parametrize(
    ("earlier", "stops"), [(range(1500, 1509), False), (range(1500, 1510), True), (range(991, 1001), False)]
)
def test_ten_of_the_last_thousand_steps_may_be_skipped(earlier, stops):
    source = random_source()
    dataset = Dataset.split(source, Roles.assign(source), None, None)
    with pytest.raises(TcwError, match="11 of the last 1000") if stops else nullcontext():
        report_skipped(dataset, [Sample(START, 0 * H, (6 * H,))], torch.zeros(1, 2), 2000, list(earlier))


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_every_rank_skips_the_step_that_one_cannot_take(simulated, tmp_path, strategy):
    command = "train", write_config(tmp_path), simulated, *sets(f"training.strategy={strategy}"), "--out"
    trouble = partial(steepen, {4})
    succeed(*command, tmp_path / "alone", trouble={0: trouble})
    first, _ = succeed(*command, tmp_path / "shared", tasks=2, trouble={1: trouble})
    assert "not finite at step 4" in first
    assert largest_difference(tmp_path / "shared", tmp_path / "alone") < 1e-5
