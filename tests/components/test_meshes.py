import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tcw_plugin.grid.graphs import links, mesh_graph
from tcw_plugin.grid.grid import Grid
from tcw_plugin.grid.meshes import even_mesh, icosahedral_mesh, mean_spacing


def region(south, west, rows, columns, spacing):
    return Grid.regular(south + spacing * np.arange(rows), west + spacing * np.arange(columns))


grids = st.one_of(
    st.sampled_from([5, 10, 30, 90]).map(Grid.global_regular),
    st.integers(1, 16).map(Grid.octahedral),
    st.builds(Grid.regular, st.sampled_from([range(30, 91, 5), range(-10, 11, 5)]), st.just(range(0, 360, 5))),
    st.builds(
        region,
        st.integers(-90, 50),
        st.integers(-180, 180),
        st.integers(1, 20),
        st.integers(1, 30),
        st.sampled_from([0.01, 0.25, 2]),
    ),
)


def dense(graph):
    return coo_array((graph.weights, graph.pairs[::-1]), shape=(graph.targets, graph.sources)).toarray()


@given(grids, st.sampled_from([1, 4, 16, 4096]))
def test_links_leave_no_point_or_node_out(grid, points_per_node):
    mesh = even_mesh(grid, points_per_node)
    assert mesh.is_periodic == grid.is_periodic
    for graph in links(grid.unit_vectors, mesh.unit_vectors):
        np.testing.assert_allclose(np.bincount(graph.pairs[1], graph.weights, graph.targets), 1)
        assert (np.bincount(graph.pairs[0], graph.weights, graph.sources) > 0).all()
        assert np.abs(graph.features).max() <= 1 + 1e-9


@pytest.mark.parametrize("grid", [Grid.octahedral(96), Grid.global_regular(1), region(40, -10, 81, 121, 0.25)], ids=str)
def test_an_even_mesh_has_the_size_asked_for_and_few_links_a_point(grid):
    mesh = even_mesh(grid, 16)
    assert grid.size / mesh.size == pytest.approx(16, rel=0.05)
    assert mesh.is_global == grid.is_global
    assert links(grid.unit_vectors, mesh.unit_vectors)[0].pairs.shape[1] < 5 * grid.size


def test_links_cross_the_date_line_and_point_east_and_north():
    node, point = region(0, 179, 1, 1, 1), region(1, -179, 1, 1, 1)
    ((east, north, length, _),) = links(point.unit_vectors, node.unit_vectors)[0].features
    np.testing.assert_allclose([east / length, north / length], np.array([2, 1]) / 5**0.5, atol=1e-3)


def test_rounding_in_the_coordinates_cannot_change_the_graph():
    """Graphs are not in the checkpoint, and regular grids are full of equal distances."""
    grid = Grid.global_regular(10)
    points, nodes = grid.unit_vectors, even_mesh(grid, 4).unit_vectors
    jitter = np.random.default_rng(0).normal(0, 1e-12, points.shape)
    for exact, jittered in zip(links(points, nodes), links(points + jitter, nodes), strict=True):
        np.testing.assert_allclose(dense(jittered), dense(exact), atol=1e-9)


@pytest.mark.parametrize(("spacing", "level"), [(90, 0), (45, 1), (10, 3), (2.5, 5)])
def test_the_icosahedral_mesh_has_the_edges_of_every_refinement(spacing, level):
    nodes, pairs = icosahedral_mesh(Grid.global_regular(spacing))
    assert len(nodes) == 10 * 4**level + 2
    assert pairs.shape[1] == 2 * sum(30 * 4**coarser for coarser in range(level + 1))
    assert np.bincount(pairs[1])[:12].tolist() == [5 * (level + 1)] * 12
    np.testing.assert_allclose(np.linalg.norm(nodes, axis=1), 1)


@given(grids)
def test_the_icosahedral_mesh_covers_its_grid_in_one_piece_and_little_else(grid):
    nodes, pairs = icosahedral_mesh(grid)
    graph = mesh_graph(nodes, pairs)
    assert np.isfinite(graph.features).all()
    assert connected_components(coo_array((graph.weights, pairs), shape=(len(nodes),) * 2))[0] == 1
    assert len(nodes) <= 8 * grid.size + 12
    farthest = np.rad2deg(np.arccos((grid.unit_vectors @ nodes.T).max(1).clip(max=1)).max())
    assert farthest < 1.2 * max(mean_spacing(grid), np.diff(-grid.row_bounds).max(), grid.row_spacings.min())
