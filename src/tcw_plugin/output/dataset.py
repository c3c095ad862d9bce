"""A whole forecast in memory, as an xarray Dataset with Anemoi's variable names."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.forecasting.frames import Frame, Outline
from tcw_plugin.output import conventions as cf
from tcw_plugin.output.options import DEFAULTS, OutputOptions
from tcw_plugin.output.subset import Subset, as_outlined, refuse_infinite

if TYPE_CHECKING:
    import xarray


def to_dataset(outline: Outline, frames: Iterable[Frame], options: OutputOptions = DEFAULTS) -> "xarray.Dataset":
    """Dimensions are (start, lead, member, latitude, longitude), with `point` for a reduced grid.

    A single start, and the member of a deterministic forecast, have no dimension.
    """
    import xarray

    subset = Subset(outline, options)
    chosen = subset.outline
    members = range(outline.members or 1)
    times = (len(outline.starts), len(outline.leads))
    values = _allocate((len(chosen.variables), *times, len(members), chosen.grid.size))
    windows = np.empty(times, "timedelta64[s]")
    for index, whole in zip(np.ndindex(times), as_outlined(outline, frames), strict=True):
        frame = subset(whole)
        refuse_infinite(chosen, frame, members)
        values[:, *index] = frame.values.swapaxes(0, 1)
        windows[index] = min(frame.window, frame.lead)

    axes = cf.grid_axes(chosen.grid)
    values = values.reshape(*values.shape[:-1], *axes.values())
    fields = {
        field.name: (
            ("start", "lead", "member", *axes),
            array,
            cf.field_attributes(field) | ({"level_hPa": field.level} if field.level else {}),
        )
        for field, array in zip(chosen.variables, values, strict=True)
    }
    starts, leads = np.array(outline.starts, "datetime64[s]"), np.array(outline.leads, "timedelta64[s]")
    coordinates: dict[str, Any] = {
        "start": ("start", starts, {"standard_name": "forecast_reference_time"}),
        "lead": ("lead", leads, {"standard_name": "forecast_period"}),
        "valid_time": (("start", "lead"), starts[:, None] + leads, {"standard_name": "time"}),
        "member": ("member", np.array(members), {"standard_name": "realization"}),
        **{name: tuple(coordinate) for name, coordinate in cf.grid_coordinates(chosen.grid).items()},
    }
    if cf.has_extremes(chosen):
        coordinates["window"] = (("start", "lead"), windows)
    dataset = xarray.Dataset(fields, coordinates, cf.global_attributes(chosen))
    dataset = dataset if outline.members else dataset.isel(member=0, drop=True)
    return dataset if len(starts) > 1 else dataset.isel(start=0)


def _allocate(shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.empty(shape, np.float32)
    except MemoryError:
        raise TcwError(
            f"The forecast needs {4 * np.prod(shape, dtype=float) / 1e9:.0f} GB of memory. "
            "Choose fewer variables, leads or members, or write it to a file."
        ) from None
