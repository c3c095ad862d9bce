"""Arguments that take one value or several."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tcw_plugin.data.opening import Input

Inputs: TypeAlias = "Input | Sequence[Input]"


def as_list(given: Any) -> list[Any]:
    if hasattr(given, "ndim") and np.asarray(given).dtype.kind != "f":  # times or names from NumPy, pandas or xarray
        return list(np.ravel(given))
    return list(given) if isinstance(given, list | tuple) else [given]


def as_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or from text with commas or spaces between the names."""
    return tuple(given.replace(",", " ").split() if isinstance(given, str) else given)
