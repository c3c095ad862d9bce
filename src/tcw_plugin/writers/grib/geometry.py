"""A grid as the keys of GRIB2's grid definition section."""

from typing import Any

import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.grid.grid import TOLERANCE, Floats, Grid, gaussian_latitudes

_LATITUDE_LONGITUDE, _GAUSSIAN = 0, 40  # code table 3.1
_FINEST_GAUSSIAN = 1280


def grid_sample(grid: Grid) -> str:
    """The name of an ecCodes sample on which `grid_keys` can be set."""
    return "GRIB2" if grid.is_regular else "reduced_gg_pl_grib2"


def grid_keys(grid: Grid) -> dict[str, Any]:
    """In the order in which ecCodes must set them."""
    rows = grid.row_latitudes
    gaussian = _gaussian_rows(rows)
    if gaussian:
        n, rows = gaussian
        template, spacing = _GAUSSIAN, {"N": n}
    elif grid.is_regular and np.allclose(rows, np.linspace(rows[0], rows[-1], len(rows)), 0, TOLERANCE):
        step = (rows[0] - rows[-1]) / max(len(rows) - 1, 1)
        template, spacing = _LATITUDE_LONGITUDE, {"jDirectionIncrement": _microdegrees(step)}
    else:
        raise TcwError(
            f"GRIB cannot describe {grid}: its latitudes are neither evenly spaced nor Gaussian. "
            "Write NetCDF (.nc) instead."
        )
    along_rows: dict[str, Any] = {"pl": grid.row_lengths}
    if grid.is_regular:
        along_rows = {"Ni": grid.shape[1], "iDirectionIncrement": _microdegrees(grid.row_spacings[0])}
    return {
        "gridDefinitionTemplateNumber": template,
        "shapeOfTheEarth": 6,  # a sphere of radius 6,371,229 m
        "numberOfDataPoints": grid.size,
        "Nj": len(rows),
        **spacing,
        "latitudeOfFirstGridPoint": _microdegrees(rows[0]),
        "latitudeOfLastGridPoint": _microdegrees(rows[-1]),
        "longitudeOfFirstGridPoint": _microdegrees(grid.west % 360),
        "longitudeOfLastGridPoint": _microdegrees(grid.longitudes.max() % 360),
        "scanningMode": 0,  # rows from the north, each from the west
        **along_rows,
    }


def _gaussian_rows(rows: Floats) -> tuple[int, Floats] | None:
    """N and the exact latitudes, if these are a run of a Gaussian grid's rows."""
    if len(rows) < 2:
        return None
    n = round(90 / np.median(-np.diff(rows)) - 0.25)
    if not 1 <= n <= _FINEST_GAUSSIAN:
        return None
    # The asymptotic form is within a few percent of a row's spacing, and spares most grids the exact one.
    place = (90 - rows) / 180 * (2 * n + 0.5) - 0.75
    first = round(place[0])
    if np.abs(place - first - np.arange(len(rows))).max() > 0.1:
        return None
    exact = gaussian_latitudes(2 * n)[first : first + len(rows)]
    return (n, exact) if np.allclose(exact, rows, 0, min(TOLERANCE, 0.5 / n)) else None


def _microdegrees(degrees: float) -> int:
    return round(float(degrees) * 1e6)
