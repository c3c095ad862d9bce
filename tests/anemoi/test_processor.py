"""The processor, called as anemoi-training calls it. benchmarks/anemoi_training.sh runs it inside Anemoi."""

import pytest
import torch

from tcw_plugin import TcwError
from tcw_plugin.anemoi.processor import NeighbourhoodProcessor
from tcw_plugin.grid.grid import Grid

BACKBONE = {"width": 8, "depth": 1, "heads": 2, "tile": 2, "halo": 1}


def test_a_node_hears_its_neighbours_across_longitude_0_and_no_other_sample():
    grid, processor = Grid.octahedral(8), NeighbourhoodProcessor("o8", BACKBONE, edge_dim=None)
    x = torch.randn(2 * grid.size, processor.num_channels, requires_grad=True)
    node = grid.row_starts[7]  # at longitude 0, beside the equator
    processor(x=x, batch_size=2, shard_info=None, edge_attr=None, edge_index=None)[node].sum().backward()
    heard, other_sample = x.grad.any(dim=1).reshape(2, -1).numpy()
    assert heard[[node + 1, grid.row_starts[8] - 1, grid.row_starts[8]]].all()
    assert (grid.unit_vectors[heard] @ grid.unit_vectors[node]).min() > 0.7
    assert not other_sample.any()


def test_mistakes_are_refused():
    with pytest.raises(TcwError, match="Did you mean 'depth'"):
        NeighbourhoodProcessor("O8", {"dept": 1})
    with pytest.raises(TcwError, match="not an octahedral grid"):
        NeighbourhoodProcessor("N32", BACKBONE)
    with pytest.raises(TcwError, match="has 642 hidden nodes, but the processor's grid has 544"):
        NeighbourhoodProcessor("O8", BACKBONE)(torch.zeros(642, 8), 1)
