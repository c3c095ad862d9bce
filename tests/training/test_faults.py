import numpy as np
import pytest
from safetensors.torch import load_file
from tiny import START, H, random_source
from training.jobs import train_on

from tcw_plugin import TcwError
from tcw_plugin.base.times import format_time
from tcw_plugin.training.batches import read_batch
from tcw_plugin.training.losses import MSE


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

    def reading(dataset, samples, pinned):
        steps.append(samples)
        steps.before.get(len(steps), lambda _: None)(samples)
        return read_batch(dataset, samples, pinned)

    monkeypatch.setattr("tcw_plugin.training.batches.read_batch", reading)
    return steps


def assert_only_finite_is_saved(run):
    for name in ("model.safetensors", "resume.safetensors"):
        tensors = load_file(run / name)
        assert all(x.isfinite().all() for key, x in tensors.items() if not key.startswith("statistics/"))


def test_a_loss_that_is_not_finite_stops_the_run_with_its_date_and_variable(tmp_path, drawn):
    source = random_source(count=400)

    def spoil(samples):
        source.fields["2t"][source.index[samples[2].start + samples[2].dts[0]], 7] = np.inf

    drawn.before[5] = spoil
    with pytest.raises(TcwError) as raised:
        train_on(source, tmp_path, "training.validations=6")
    start, target = drawn[4][2].start, drawn[4][2].start + drawn[4][2].dts[0]
    assert str(raised.value).startswith(
        f"The loss of 2t is not finite at step 5, in the samples that start at {format_time(start)}. "
        f"Nothing of that step was saved. 2t at {format_time(target)} has values that are infinite"
    )
    assert_only_finite_is_saved(tmp_path)


def test_a_gradient_that_is_not_finite_is_not_applied(tmp_path, monkeypatch):
    calls, forward = [], MSE.forward

    def steep(self, outcome):
        calls.append(None)
        loss = forward(self, outcome)
        return loss + (loss - loss.detach()).sqrt() if len(calls) == 5 else loss  # the first call only measures memory

    monkeypatch.setattr(MSE, "forward", steep)
    with pytest.raises(TcwError, match=r"^The gradient is not finite at step 4, .* lower training.learning_rate"):
        train_on(random_source(), tmp_path, "training.validations=6")
    assert_only_finite_is_saved(tmp_path)
