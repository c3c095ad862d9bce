"""Each component against the plain formula that it stands for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tcw_plugin.grid.graphs import links, mesh_graph
from tcw_plugin.grid.grid import Grid
from tcw_plugin.grid.meshes import icosahedral_mesh
from tcw_plugin.model.backbones.afno import AFNOOptions, FourierMixer
from tcw_plugin.model.backbones.window import WindowAttention, WindowOptions, Windows
from tcw_plugin.model.contracts import Conditions
from tcw_plugin.model.layers import normalised
from tcw_plugin.model.messages import Convolution, Edges, Interaction
from tcw_plugin.model.registry import choose

ENCODED = ["adaln", "film", "additive", "cross_attention"]
CONDITIONS = Conditions(torch.tensor([6.0]), torch.tensor([6.0]), torch.tensor([1_700_000_000]))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def conditioner(name, **options):
    choice = choose("conditioner", {"name": name, **options}, "")
    return choice.component(choice.options)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return module


@pytest.mark.parametrize("name", ENCODED)
def test_modulation_starts_as_the_identity_and_only_adaln_shuts_the_gate(name):
    made, tokens = conditioner(name), torch.randn(1, 5, 8)
    modulated, gate = made.modulator(8)(tokens, made(CONDITIONS))
    torch.testing.assert_close(modulated, normalised(tokens))
    assert (torch.as_tensor(gate) == (0 if name == "adaln" else 1)).all()


@pytest.mark.parametrize("name", ENCODED)
@pytest.mark.parametrize("seconds", [6 * 3600, 182 * 86400], ids=["hour", "season"])
def test_the_start_time_counts_only_when_asked_for(name, seconds):
    later = replace(CONDITIONS, time=CONDITIONS.time + seconds)
    for start_time in (False, True):
        made = conditioner(name, start_time=start_time)
        assert torch.equal(made(later), made(CONDITIONS)) != start_time


def test_the_frequency_range_is_the_one_configured():
    made = conditioner("film", frequencies=3, shortest_period="1h", longest_period="100h")
    torch.testing.assert_close(2 * torch.pi / made.encoder.frequencies, torch.tensor([1.0, 10.0, 100.0]))


@pytest.mark.parametrize(("placement", "in_blocks"), [("blocks", True), ("end", False)])
def test_film_at_the_end_leaves_the_blocks_unconditioned(placement, in_blocks):
    made, tokens = conditioner("film", placement=placement), torch.randn(1, 5, 8)
    for final, conditioned in ((False, in_blocks), (True, True)):
        modulated, _ = randomised(made.modulator(8, final))(tokens, made(CONDITIONS))
        assert torch.equal(modulated, normalised(tokens)) != conditioned


@pytest.mark.parametrize(("name", "alike"), [("additive", True), ("cross_attention", False)])
def test_only_cross_attention_shifts_each_token_in_its_own_way(name, alike):
    made, tokens = conditioner(name), torch.randn(1, 5, 8)
    shifts = randomised(made.modulator(8))(tokens, made(CONDITIONS))[0] - normalised(tokens)
    assert torch.allclose(shifts, shifts[:, :1], atol=1e-5) == alike


@given(st.integers(1, 9), st.integers(2, 11), st.integers(2, 5), st.booleans(), st.booleans())
def test_window_attention_equals_dense_attention_under_its_mask_and_bias(rows, columns, size, shifted, periodic):
    grid = Grid(np.linspace(60, -60, rows), np.full(rows, columns), 0.0, None if periodic else 40.0)
    shift = size // 2 * shifted
    attention = randomised(WindowAttention(WindowOptions(width=8, heads=2, window=size), Windows(grid, size, shift)))
    query, key, value = torch.randn(3, 2, grid.size, 2, 4)

    row, column = (axis + shift for axis in np.divmod(np.arange(grid.size), columns))
    column = column % columns if periodic else column
    mask = torch.full((2, grid.size, grid.size), -torch.inf)
    i, j = np.nonzero((row[:, None] // size == row // size) & (column[:, None] // size == column // size))
    mask[:, i, j] = attention.bias[row[i] // size, :, row[i] % size, row[j] % size, column[i] - column[j] + size - 1].T
    weights = (torch.einsum("bihd,bjhd->bhij", query, key) / 2 + mask).softmax(-1)
    torch.testing.assert_close(attention.attend(query, key, value), torch.einsum("bhij,bjhd->bihd", weights, value))


@pytest.mark.parametrize("shape", [(4, 6), (5, 7)])
@torch.no_grad()
def test_the_fourier_mixer_is_a_block_diagonal_complex_mlp_on_the_spectrum(shape):
    mixer = randomised(FourierMixer(AFNOOptions(width=6, groups=2, sparsity=0.2), shape))
    tokens = torch.randn(1, shape[0] * shape[1], 6)

    def linear(layer, spectrum):
        real, imaginary = (torch.block_diag(*part).numpy() for part in layer.weight)
        return spectrum @ (real + 1j * imaginary) + torch.view_as_complex(layer.bias).flatten().numpy()

    def by_parts(function, spectrum):
        return function(spectrum.real) + 1j * function(spectrum.imag)

    spectrum = np.fft.rfft2(tokens.reshape(*shape, 6).numpy(), axes=(0, 1), norm="ortho")
    spectrum = by_parts(lambda x: x.clip(min=0), linear(mixer.mlp[0], spectrum))
    spectrum = by_parts(lambda x: x - x.clip(-0.2, 0.2), linear(mixer.mlp[2], spectrum))
    expected = np.fft.irfft2(spectrum, shape, axes=(0, 1), norm="ortho").reshape(tokens.shape)
    np.testing.assert_allclose(mixer(tokens) - tokens, expected, atol=1e-5)


def summed(graph, messages):
    """(batch, edge, width) messages, weighted and added up at their targets."""
    incidence = torch.tensor((graph.pairs[1] == np.arange(graph.targets)[:, None]) * graph.weights).float()
    return incidence @ messages


def test_messages_run_from_sources_to_targets():
    grid = Grid.global_regular(30)
    nodes, pairs = icosahedral_mesh(grid)
    graph, _ = links(grid.unit_vectors, nodes)
    convolution, fields = Convolution(graph, 3, 4), torch.randn(2, grid.size, 3)
    messages = convolution.sent(fields)[:, graph.pairs[0]] * convolution.filters()
    torch.testing.assert_close(convolution(fields), summed(graph, messages))

    graph = mesh_graph(nodes, pairs)
    layer, values = Interaction(Edges(graph), 4), torch.randn(2, len(nodes), 4)
    messages = layer.sent(values)[:, pairs[0]] * layer.filters() + layer.own(values)[:, pairs[1]]
    torch.testing.assert_close(layer(values), layer.output(summed(graph, torch.nn.functional.silu(messages))))
