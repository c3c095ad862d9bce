import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from tiny import CONFIG, START, H, random_source
from training.jobs import train_on

import tcw_plugin
from tcw_plugin.forecasting.initial_conditions import InitialConditions
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.history import seconds
from tcw_plugin.model.whitening import WhitenedLinear


def passing_through(layer):
    torch.nn.init.eye_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    return layer.requires_grad_(False)


def test_the_weather_gets_unit_variance_and_a_map_keeps_its_shape():
    torch.manual_seed(0)
    patches = torch.randn(1, 4000, 1, 2) + 0.1 * torch.randn(1, 4000, 4, 2)
    layer = passing_through(WhitenedLinear(4, 2, 8))
    layer.calibrate(patches.flatten(2).split(1000, dim=1), varying=1)
    weather, fixed = layer(patches.flatten(2))[0].unflatten(1, (4, 2)).unbind(2)
    torch.testing.assert_close(weather.T.cov(), torch.eye(4), atol=0.05, rtol=0)
    torch.testing.assert_close(fixed, patches[0, :, :, 1] / 2, atol=0.06, rtol=0)


def test_bf16_does_not_round_the_fine_structure_away():
    torch.manual_seed(0)
    patches = torch.randn(1, 4000, 1) + 0.01 * torch.randn(1, 4000, 4)
    layer = passing_through(WhitenedLinear(4, 1, 4))
    layer.calibrate([patches], varying=1)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = layer(patches)
    assert (rounded - layer(patches)).norm() < 0.01 * layer(patches).norm()


def test_a_checkpoint_carries_the_whitening_of_its_training_data(tmp_path):
    source = random_source(["msl"], grid=Grid.global_regular(10))
    smooth = gaussian_filter(source.fields["msl"].reshape(-1, 19, 36), (0, 3, 3))
    source.fields["msl"] = 1e5 + 1e3 * smooth.reshape(len(smooth), -1)
    model = tcw_plugin.load(train_on(source, tmp_path, "model.embedding.whiten=true", config=CONFIG)).forecaster
    history = InitialConditions(model, source, {START + 6 * H * index: 6 * H for index in range(1, 40)}).history()
    patches = model.network.embedding.patches.cut(model.normaliser.features(history, seconds([6 * H] * 39), None))
    state = patches.unflatten(-1, (4, -1))[..., 0].flatten(0, 1)
    whitened = state @ model.network.embedding.whitened.whitening.unflatten(0, (4, -1))[:, 0]
    assert np.linalg.cond(state.T.cov()) > 1000
    assert np.linalg.cond(whitened.T.cov()) < 3
