"""A grid: rows of evenly spaced points, in one fixed order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcw_plugin.base.errors import TcwError

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Values = NDArray[np.float32]  # of fields

# GRIB1 keeps coordinates to a thousandth of a degree.
TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows from north to south, each from west to east; every field is flat, in this order.

    Rows that circle the globe start at or just east of longitude 0. A region starts at its western
    edge, between -180 and 180, and its longitudes rise from there without a jump.
    """

    row_latitudes: Floats
    row_lengths: Indices
    west: float
    east: float | None  # None when the rows circle the globe

    @classmethod
    def regular(cls, latitudes: ArrayLike, longitudes: ArrayLike) -> "Grid":
        """The grid with these axes, whatever their order."""
        lat, lon = np.meshgrid(latitudes, longitudes, indexing="ij")
        return cls.from_points(lat.ravel(), lon.ravel())[0]

    @classmethod
    def global_regular(cls, spacing: float) -> "Grid":
        """From pole to pole and from longitude 0."""
        rows, columns = round(180 / spacing) + 1, round(360 / spacing)
        return cls(np.linspace(90, -90, rows), np.full(rows, columns), 0.0, None)

    @classmethod
    def octahedral(cls, n: int) -> "Grid":
        """The reduced Gaussian grid O<n>."""
        half = 20 + 4 * np.arange(n)
        return cls(gaussian_latitudes(2 * n), np.concatenate([half, half[::-1]]), 0.0, None)

    @classmethod
    def from_points(cls, latitudes: ArrayLike, longitudes: ArrayLike) -> tuple["Grid", Indices]:
        """The grid of these points, and the `order` for which `values[order]` lies on it.

        A repeated point, such as longitude 360 beside 0, is taken once.
        """
        lat = np.asarray(latitudes, np.float64).ravel()
        lon = (np.asarray(longitudes, np.float64).ravel() + TOLERANCE) % 360 - TOLERANCE
        if not (lat.size and np.isfinite(lon).all() and (np.abs(lat) <= 90 + TOLERANCE).all()):
            raise TcwError("The coordinates are not latitudes and longitudes in degrees.")
        negated, row = np.unique(-lat.round(5), return_inverse=True)
        west, east = _edges(lon[row == np.bincount(row).argmax()])
        eastward = (lon - west + TOLERANCE) % 360
        order = np.lexsort((eastward, row))
        order = order[np.r_[True, (np.diff(row[order]) > 0) | (np.diff(eastward[order]) > TOLERANCE)]]
        grid = cls(0.0 - negated, np.bincount(row[order]), west, east)
        misplaced = np.abs((grid.longitudes - lon[order] + 180) % 360 - 180).max() > 3 * TOLERANCE
        if misplaced or not (grid.is_regular or grid.is_periodic):
            raise TcwError(
                "The points are not evenly spaced along rows of latitude. tcw reads regular and global "
                "reduced Gaussian grids; remap others first, for example with `cdo remapcon,r360x181`."
            )
        return grid, order

    @property
    def size(self) -> int:
        return int(self.row_lengths.sum())

    @property
    def is_regular(self) -> bool:
        return bool((self.row_lengths == self.row_lengths[0]).all())

    @property
    def is_periodic(self) -> bool:
        return self.east is None

    @property
    def is_global(self) -> bool:
        return self.reaches_pole(north=True) and self.reaches_pole(north=False)

    def reaches_pole(self, north: bool) -> bool:
        """Whether the rows circle the globe and leave no room for another on this side."""
        rows = self.row_latitudes if north else -self.row_latitudes[::-1]
        return self.is_periodic and len(rows) > 1 and bool(90 - rows[0] <= rows[0] - rows[1] + TOLERANCE)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of a regular grid."""
        if not self.is_regular:
            raise TcwError(f"This needs a regular grid, not {self}. Regrid the data with --grid.")
        return len(self.row_lengths), int(self.row_lengths[0])

    @cached_property
    def row_starts(self) -> Indices:
        return np.cumsum(self.row_lengths) - self.row_lengths

    @cached_property
    def row_spacings(self) -> Floats:
        """Degrees of longitude between the points of each row."""
        if self.east is None:
            return 360 / self.row_lengths.astype(np.float64)
        return (self.east - self.west) / np.maximum(self.row_lengths - 1, 1)

    @cached_property
    def row_bounds(self) -> Floats:
        """Latitudes of the edges between and around the rows."""
        rows = self.row_latitudes
        north, south = (rows[0] - rows[1], rows[-2] - rows[-1]) if len(rows) > 1 else (1.0, 1.0)
        top = 90 if self.reaches_pole(north=True) else rows[0] + north / 2
        bottom = -90 if self.reaches_pole(north=False) else rows[-1] - south / 2
        return np.r_[top, (rows[1:] + rows[:-1]) / 2, bottom].clip(-90, 90)

    @cached_property
    def latitudes(self) -> Floats:
        return np.repeat(self.row_latitudes, self.row_lengths)

    @cached_property
    def longitudes(self) -> Floats:
        column = np.arange(self.size) - np.repeat(self.row_starts, self.row_lengths)
        return np.repeat(self.row_spacings, self.row_lengths) * column.astype(np.float64) + self.west

    @cached_property
    def area_weights(self) -> Floats:
        """Each cell's share of the grid's area."""
        bands = -np.diff(np.sin(np.deg2rad(self.row_bounds)))
        return np.repeat(bands / bands.sum() / self.row_lengths, self.row_lengths)

    @cached_property
    def unit_vectors(self) -> Floats:
        """(point, 3) places on the unit sphere."""
        lat, lon = np.deg2rad(self.latitudes), np.deg2rad(self.longitudes)
        return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)

    def nearest_point(self, latitude: float, longitude: float) -> int:
        if not (abs(latitude) <= 90 and abs(longitude) <= 360):
            raise TcwError(f"{latitude:g},{longitude:g} is not a place. Give latitude,longitude, as 51.5,-0.1.")
        row = int(np.abs(self.row_latitudes - latitude).argmin())
        points = self.row_starts[row] + np.arange(self.row_lengths[row])
        distances = np.abs((self.longitudes[points] - longitude + 180) % 360 - 180)
        is_beside = distances.min() > self.row_spacings[row] / 2 + TOLERANCE
        if is_beside or not self.row_bounds[-1] <= latitude <= self.row_bounds[0]:
            raise TcwError(f"{latitude:g},{longitude:g} (latitude,longitude) lies outside the forecast, on {self}.")
        return int(points[distances.argmin()])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and np.array_equal(self.row_lengths, other.row_lengths)
            and self.is_periodic == other.is_periodic
            and np.allclose(
                np.r_[self.row_latitudes, self.west, self.east or 0],
                np.r_[other.row_latitudes, other.west, other.east or 0],
                rtol=0,
                atol=TOLERANCE,
            )
        )

    def __hash__(self) -> int:
        return hash(self.row_lengths.astype(np.int64).tobytes())

    def __str__(self) -> str:
        if not self.is_regular:
            return f"a reduced grid of {self.size} points in {len(self.row_lengths)} rows"
        size = "{}x{} points at {:.4g} degrees".format(*self.shape, self.row_spacings[0])
        if self.is_global:
            return f"a global grid of {size}"
        latitudes = f"latitudes {self.row_latitudes[0]:g} to {self.row_latitudes[-1]:g}"
        return f"a region of {size} ({latitudes}, longitudes {self.west:g} to {self.longitudes[-1]:g})"


def gaussian_latitudes(rows: int) -> Floats:
    """The latitudes of a Gaussian grid with this many rows, from north to south."""
    return np.rad2deg(np.arcsin(np.polynomial.legendre.leggauss(rows)[0]))[::-1].copy()


def _edges(longitudes: Floats) -> tuple[float, float | None]:
    """The western and eastern ends of one row; a region lies outside the widest gap."""
    lon = np.sort(longitudes)
    lon = lon[np.r_[True, np.diff(lon) > TOLERANCE]]
    gaps = np.diff(lon, append=lon[0] + 360)
    if len(lon) > 1 and np.ptp(gaps) <= 3 * TOLERANCE:
        return max(0.0, round(float(lon[0]), 5)), None
    west = (lon[(gaps.argmax() + 1) % len(lon)] + 180) % 360 - 180
    return round(float(west), 5), round(float(west + 360 - gaps.max()), 5)
