import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tcw_plugin.grid.grid import Grid
from tcw_plugin.grid.neighbourhoods import neighbourhoods


def seen_by(table):
    return [set(table.keys[slot // table.queries.shape[1]]) for slot in table.slots]


def assert_well_formed(table, grid):
    assert table.queries.ravel()[table.slots].tolist() == list(range(grid.size))
    assert all(len(set(keys)) == len(keys) for keys in table.keys)


@given(st.integers(2, 21), st.integers(2, 15), st.booleans(), st.integers(1, 8), st.integers(1, 4))
def test_every_point_sees_its_whole_neighbourhood(rows, half_columns, is_global, tile, halo):
    columns = 2 * half_columns
    if is_global:
        grid = Grid.regular(90 - (np.arange(rows) + 0.5) * 180 / rows, np.arange(columns) * 360 / columns)
    else:
        grid = Grid.regular(60 - np.arange(rows), np.arange(columns) - 5)
    table = neighbourhoods(grid, tile, halo)
    assert_well_formed(table, grid)
    assert table.keys.shape[1] <= (tile + 2 * halo) ** 2
    for point, seen in enumerate(seen_by(table)):
        for down, across in np.ndindex(2 * halo + 1, 2 * halo + 1):
            row, column = point // columns + down - halo, point % columns + across - halo
            if is_global and not 0 <= row < rows:
                row, column = (-1 - row if row < 0 else 2 * rows - 1 - row), column + half_columns
            if 0 <= row < rows and (is_global or 0 <= column < columns):
                assert row * columns + column % columns in seen


def test_a_region_does_not_wrap():
    grid = Grid.regular(60 - np.arange(20), np.arange(40))
    corner = seen_by(neighbourhoods(grid, tile=4, halo=2))[0]
    assert corner == {row * 40 + column for row in range(8) for column in range(8)}


def test_on_a_reduced_grid_each_point_sees_its_nearest():
    grid = Grid.octahedral(12)
    table = neighbourhoods(grid, tile=4, halo=2)
    assert_well_formed(table, grid)
    nearest = np.argsort(-grid.unit_vectors @ grid.unit_vectors.T, axis=1)[:, :5]
    assert all(set(near) <= seen for near, seen in zip(nearest, seen_by(table), strict=True))
