from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from tiny import CONFIG, START, H, random_model, random_source
from training.jobs import metrics

from tcw_plugin import TcwError, evaluate, train
from tcw_plugin.data.roles import names
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.checkpoint import load_checkpoint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.history import History, seconds
from tcw_plugin.training.fine_tuning import Parent


def tuned(old, source, *settings):
    """A model for `source` as fine-tuning starts it from `old`, and the account of its weights."""
    parent, fresh = (
        Parent(Path("parent"), old, SimpleNamespace(spec=old.spec)),
        random_model(source, *settings),
    )
    model = Forecaster(fresh.spec, parent.merged(fresh.statistics, fresh.spec)).eval()
    return model, parent.pass_weights_to(model)


def forecast(model, source, dt=6 * H):
    def state(time):
        return torch.from_numpy(source.read(time, names(model.spec.roles.prognostic)))[None]

    history = History(state(START + 6 * H), state(START), seconds([6 * H]), seconds([START + 6 * H]))
    with torch.no_grad():
        return dict(zip(names(model.spec.roles.outputs), model(history, seconds([dt]))[0], strict=True))


@pytest.mark.parametrize(
    "design",
    [(), ("model.embedding=graph", "model.head=graph"), ("model.head=flow",), ("model.embedding.whiten=true",)],
)
def test_with_more_variables_steps_and_noise_it_starts_by_forecasting_as_the_parent_did(design):
    old = random_model(random_source(("2t", "msl")), *design)
    for name, buffer in old.named_buffers():
        if name.endswith("whitening"):
            buffer.normal_()
    # Other dates, with other statistics; the new variables sort before and between the old.
    source = random_source(("10u", "2t", "lsm", "msl"), seed=1)
    source.fields["2t"] = source.fields["2t"] * 1.5
    noise = [] if "model.head=flow" in design else ["training.stages=[{members: 2}]"]
    model, account = tuned(old, source, "training.timesteps=[6h, 18h, 24h]", *design, *noise)
    for dt in (6 * H, 24 * H):
        before, after = forecast(old, source, dt), forecast(model, source, dt)
        for name in ("2t", "msl"):
            torch.testing.assert_close(after[name], before[name], rtol=0, atol=2e-5)
            assert (before[name] - torch.tensor(source.fields[name][1])).abs().max() > 0.01
        np.testing.assert_allclose(after["10u"], source.fields["10u"][1], rtol=1e-6)
    assert "New inputs: 10u, lsm, 10u:tendency, lsm:tendency.\nNew outputs: 10u:increment, lsm:increment." in account
    assert "backbone.blocks.0.mlp.0.weight: kept\n" in account
    assert "linear.weight: kept for the channels that stay\n" in account
    assert "dropped" not in account.lower()


def test_a_swapped_variable_does_not_take_the_weights_of_the_one_it_replaces():
    old = random_model(random_source(("2t", "msl")))
    model, account = tuned(old, random_source(("msl", "sp")))
    assert torch.equal(model.network.head.linear.weight[0::2], old.network.head.linear.weight[1::2])
    assert not model.network.head.linear.weight[1::2].any()
    assert "Dropped outputs: 2t:increment." in account


def test_at_twice_the_resolution_and_patch_size_each_layer_does_what_it_did():
    old = random_model(random_source(), "model.embedding.positions=learned")
    fine = random_source(grid=Grid.global_regular(15))
    model, account = tuned(old, fine, "model.embedding.positions=learned", "model.embedding.size=4")

    def doubled(patch):
        return patch.unflatten(-1, (2, 2, -1)).repeat_interleave(2, -2).repeat_interleave(2, -3).flatten(-3)

    patch, token = torch.randn(old.network.embedding.linear.in_features), torch.randn(16)
    torch.testing.assert_close(model.network.embedding.linear(doubled(patch)), old.network.embedding.linear(patch))
    torch.testing.assert_close(model.network.head.linear(token), doubled(old.network.head.linear(token)))
    assert "head.linear.weight: kept, resampled to the new patch size\n" in account
    assert "embedding.positions: regridded\n" in account


def test_at_another_resolution_with_the_same_patches_every_weight_is_kept():
    old = random_model(random_source())
    model, _ = tuned(old, random_source(grid=Grid.global_regular(15)))
    assert all(torch.equal(weight, old.state_dict()[name]) for name, weight in model.state_dict().items())


def test_a_model_that_would_keep_nothing_is_refused():
    with pytest.raises(TcwError, match="No weight of the backbone of parent fits"):
        tuned(random_model(random_source()), random_source(), "model.backbone.width=24")


def test_the_dates_of_every_ancestor_count_as_training_dates(simulated, tmp_path, caplog):
    def dates(train, validation):
        return [f"data.train=[2020-01-{train[0]:02}, 2020-01-{train[1]:02}]", f"data.validation={validation}"]

    first = train(CONFIG, simulated, tmp_path / "first", [*dates((1, 5), "2020-01-20"), "training.max_steps=30"])
    # With no `model` section, and a path from the config's own folder.
    config = tmp_path / "tune.yaml"
    config.write_text(yaml.safe_dump({"training": CONFIG["training"] | {"start_from": "first"}}))
    second = train(config, simulated, tmp_path / "second", dates((6, 10), "2020-01-20"))
    assert load_checkpoint(second)[1].spec.options == load_checkpoint(first)[1].spec.options
    scratch = train(CONFIG, simulated, tmp_path / "scratch", dates((6, 10), "2020-01-20"))
    assert metrics(second)[-1]["rmse/2t/6h"] < 0.9 * metrics(scratch)[-1]["rmse/2t/6h"]
    assert "head.linear.weight: kept\n" in (second / "fine-tuning.txt").read_text()
    assert "flatters" not in caplog.text

    third = train(
        config, simulated, tmp_path / "third", [*dates((11, 15), "2020-01-02"), f"training.start_from={second}"]
    )
    assert "was trained on (2020-01-01T00 to 2020-01-05T18), which flatters" in caplog.text
    for start, end in (("2020-01-03", "2020-01-04"), ("2020-01-07", "2020-01-08"), ("2020-01-12", "2020-01-13")):
        with pytest.raises(TcwError, match="training period"):
            evaluate(third, simulated, start=start, end=end, leads="6h")
    assert evaluate(third, simulated, leads="6h")["first_start"] == "2020-01-16T00"


def test_each_network_is_tuned_from_its_own_parent_and_none_from_nothing():
    design = "model.networks=2", "model.embedding.positions=learned"
    old, source = random_model(random_source(("2t", "msl")), *design), random_source(("10u", "2t", "msl"))
    model, _ = tuned(old, source, *design)
    torch.testing.assert_close(forecast(model, source)["msl"], forecast(old, source)["msl"], rtol=0, atol=2e-5)
    fine = random_source(grid=Grid.global_regular(15))
    assert "others.0.embedding.positions: regridded" in tuned(old, fine, *design)[1]
    assert "others.0.head.linear.weight: dropped" in tuned(old, source, design[1])[1]
    with pytest.raises(TcwError, match=r"has 2 network.*Lower model.networks"):
        tuned(old, source, "model.networks=3")
