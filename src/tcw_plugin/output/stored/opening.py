"""From a file's name to its fields."""

import glob
from collections.abc import Iterable
from pathlib import Path

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.readers.locations import container
from tcw_plugin.output.parts import PLACEHOLDERS
from tcw_plugin.output.stored.fields import StoredField


def stored_fields(name: str | Path) -> list[StoredField]:
    """The fields of a file, or of all the files that a name with placeholders stands for."""
    pattern = glob.escape(str(Path(name).expanduser()))
    for word in PLACEHOLDERS:
        pattern = pattern.replace(f"{{{word}}}", "[0-9]*")
    paths = sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207
    if not paths:
        raise TcwError(f"{name} does not exist. Give a file that `tcw forecast` wrote.")
    fields = [field for path in paths for field in _fields_in(path)]
    if not fields:
        raise TcwError(f"{name} holds no forecast field. Give a file that `tcw forecast` wrote.")
    return fields


def _fields_in(path: Path) -> Iterable[StoredField]:
    # Each format's libraries load only when it is met.
    if container(path) == "grib":
        from tcw_plugin.output.stored import grib

        return grib.fields_in(path)
    from tcw_plugin.output.stored import arrays

    return arrays.fields_in(path)
