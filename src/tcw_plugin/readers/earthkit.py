"""Input through earthkit-data, in version 0.20 or 1: it fetches, and the readers read."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tcw_plugin.base.errors import TcwError

# `from_source` would go on to unpack and merge the downloads, and leave out those that it cannot read.
_RETRIEVERS = {"cds": "CDSRetriever", "mars": "MARSRetriever", "url": "Url", "ecmwf-open-data": "EODRetriever"}


def fetch(request: Mapping[str, Any]) -> list[str]:
    """The files that `{source: NAME, ...}` gives. The other keys are that source's keyword arguments."""
    arguments = dict(request)
    name = arguments.pop("source", None)
    if not isinstance(name, str):
        raise TcwError("An earthkit input needs a `source`, as in {source: cds, dataset: ..., request: ...}.")
    if name == "file":
        raise TcwError("Name local files by their path, not as an earthkit source.")
    if name not in _RETRIEVERS:
        raise TcwError(f"tcw cannot read earthkit-data's source '{name}'. Use one of {', '.join(_RETRIEVERS)}.")
    if name == "url" and isinstance(arguments.get("url"), list):  # earthkit would join them into one file
        return [path for url in arguments["url"] for path in fetch({**request, "url": url})]
    try:
        module = import_module(f"earthkit.data.sources.{name.replace('-', '_')}")
        retriever = getattr(module, "source", None) or getattr(module, _RETRIEVERS[name])  # `source` until 1.3
        paths = getattr(retriever(**arguments), "path", None)
    except Exception as error:  # each source has its own client, and each client its own errors
        raise TcwError(f"earthkit-data's source '{name}' failed: {type(error).__name__}: {error}") from error
    if not paths:
        raise TcwError(f"earthkit-data's source '{name}' gave no files. Check the request.")
    return [paths] if isinstance(paths, str) else list(paths)
