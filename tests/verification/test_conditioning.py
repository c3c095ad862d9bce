import numpy as np
import pytest
import torch
from tiny import START, H, random_model, random_source

from tcw_plugin.forecasting.initial_conditions import InitialConditions
from tcw_plugin.model.history import seconds
from tcw_plugin.verification.conditioning import check_conditioning

SOURCE = random_source()


def initial(model):
    return InitialConditions(model, SOURCE, {START + 6 * H: 6 * H})


def heedful_model(*overrides):
    model = random_model(SOURCE, *overrides)
    for parameter in model.network.conditioner.parameters():
        parameter.data *= 4
    return model


def test_an_unconditioned_model_is_found_out_although_its_forecasts_vary_with_dt():
    model = random_model(SOURCE, "model.conditioner={name: none}")
    short, long = (model(initial(model).history(), seconds([step])) for step in (6 * H, 12 * H))
    assert (short - long).abs().max() > 0.1
    check = check_conditioning(model, initial(model))
    assert check["ignores_dt"] and check["verdict"].startswith("This model ignores dt")
    assert not np.any([*check["response"].values(), *check["modulation"].values()])
    assert np.all(np.equal(check["similarity"], 1))


def test_the_check_names_the_layer_through_which_dt_enters():
    model = heedful_model()
    for modulator in (model.network.backbone.blocks[0].before_mixer, model.network.head.modulator):
        torch.nn.init.zeros_(modulator.linear.weight)
    check = check_conditioning(model, initial(model))
    assert check["ignores_dt"] is False
    assert {name: max(changes) > 0 for name, changes in check["modulation"].items()} == {
        "backbone.blocks.0.before_mixer": False,
        "backbone.blocks.0.before_mlp": True,
        "head.modulator": False,
    }
    # Distinct embeddings do not make a model heed dt.
    torch.nn.init.zeros_(model.network.backbone.blocks[0].before_mlp.linear.weight)
    check = check_conditioning(model, initial(model))
    assert check["ignores_dt"] and np.min(check["similarity"]) < 0.95
    assert np.diag(check["similarity"]) == pytest.approx(1)


def test_a_model_of_one_step_is_not_accused():
    model = heedful_model("training.timesteps=[6h]")
    assert check_conditioning(model, initial(model))["ignores_dt"] is None


def test_several_networks_heed_dt_if_any_does():
    model = random_model(SOURCE, "model.networks=2")
    for own, other in zip(*(network.conditioner.parameters() for network in model.networks), strict=True):
        own.data *= 0
        other.data *= 4
    check = check_conditioning(model, initial(model))
    assert check["ignores_dt"] is False
    assert len(check["modulation"]) == 3 and not np.any(list(check["modulation"].values()))
