"""From a file's name to its fields."""

import glob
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
    if container(paths[0]) == "grib":
        from tcw_plugin.output.stored.grib import fields_in
    else:
        from tcw_plugin.output.stored.arrays import fields_in
    fields = [field for path in paths for field in fields_in(path)]
    if not fields:
        raise TcwError(f"{name} holds no forecast field. Give a file that `tcw forecast` wrote.")
    return fields
