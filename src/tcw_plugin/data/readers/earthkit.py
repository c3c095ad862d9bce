"""Input through earthkit-data, in version 0.20 or 1: it fetches, and the readers read."""

from collections.abc import Mapping
from typing import Any

from tcw_plugin.base.errors import TcwError


def fetch(request: Mapping[str, Any]) -> list[str]:
    """The files that `{source: NAME, ...}` gives. The other keys are that source's keyword arguments."""
    # `from_source` would go on to merge the files, and merged NetCDF keeps only the first of them.
    from earthkit.data.sources import get_source

    arguments = dict(request)
    name = arguments.pop("source", None)
    if not isinstance(name, str):
        raise TcwError("An earthkit input needs a `source`, as in {source: cds, dataset: ..., request: ...}.")
    if name == "file":
        raise TcwError("Name local files by their path, not as an earthkit source.")
    if name == "url" and isinstance(arguments.get("url"), list):  # earthkit would join them into one file
        return [path for url in arguments["url"] for path in fetch({**request, "url": url})]
    try:
        paths = getattr(get_source(name, **arguments), "path", None)
    except Exception as error:  # each source has its own client, and each client its own errors
        raise TcwError(f"earthkit-data's source '{name}' failed: {type(error).__name__}: {error}") from error
    if not paths:
        raise TcwError(f"earthkit-data's source '{name}' gave no files. Use cds, mars, url or ecmwf-open-data.")
    return [paths] if isinstance(paths, str) else list(paths)
