"""The one module that touches earthkit-data, in version 0.20 or 1: it fetches, and the readers read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcw_plugin.base.errors import TcwError


def fetch(request: Mapping[str, Any], target: Path) -> None:
    """Save what `{source: NAME, ...}` gives. The other keys are that earthkit source's keyword arguments."""
    import earthkit.data

    arguments = dict(request)
    source = arguments.pop("source", None)
    if not isinstance(source, str):
        raise TcwError("An earthkit input needs a `source`, as in {source: cds, dataset: ..., request: ...}.")
    try:
        earthkit.data.from_source(source, **arguments).to_target("file", str(target))
    except Exception as error:  # each source has its own client, and each client its own errors
        raise TcwError(f"earthkit-data's source '{source}' failed: {type(error).__name__}: {error}") from error
