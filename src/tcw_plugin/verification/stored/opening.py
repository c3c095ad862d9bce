"""From a file's name to its fields."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import format_duration, format_time
from tcw_plugin.grid.grid import Values
from tcw_plugin.readers.locations import container
from tcw_plugin.verification.stored.fields import StoredField
from tcw_plugin.writers.parts import existing

_PACKING_ERROR = 1e-3  # of a field's range: two copies at 12 bits differ by less


def stored_fields(name: str | Path) -> list[StoredField]:
    """The fields of a file, or of all the files that a name with placeholders stands for; each of them once."""
    paths = existing(name)
    if not paths:
        raise TcwError(f"{name} does not exist. Give a file that `tcw forecast` wrote.")
    copies = defaultdict(list)
    for path in paths:
        for field in _fields_in(path):
            copies[field.variable.name, field.start, field.lead, field.window, field.member or 0].append(field)
    if not copies:
        raise TcwError(f"{name} holds no forecast field. Give a file that `tcw forecast` wrote.")
    return [replace(each[0], load=partial(_load_one, name, *each)) for each in copies.values()]


def _fields_in(path: Path) -> Iterable[StoredField]:
    # Each format's libraries load only when it is met.
    if container(path) == "grib":
        from tcw_plugin.verification.stored import grib

        return grib.fields_in(path)
    from tcw_plugin.verification.stored import arrays

    return arrays.fields_in(path)


def _load_one(name: str | Path, field: StoredField, *repeats: StoredField) -> Values:
    """Equal copies are harmless, such as `gh` beside `z`, or a first bucket of rain beside the total so far."""
    values = field.load()
    for repeat in repeats:
        slack = _PACKING_ERROR * (np.fmax.reduce(values) - np.fmin.reduce(values))
        if repeat.grid != field.grid or not np.isclose(repeat.load(), values, 1e-6, slack, equal_nan=True).all():
            raise TcwError(
                f"{name} has {field.variable.name} from {format_time(field.start)} at {format_duration(field.lead)} "
                "twice, with different values. Keep each model's forecast in a file of its own, and number an "
                "ensemble's members."
            )
    return values
