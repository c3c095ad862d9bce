"""The way in to the data layer: inputs and a selection give a Source."""

from collections.abc import Sequence

from tcw_plugin.data.catalogue import Catalogue
from tcw_plugin.data.memory import InMemory
from tcw_plugin.data.readers.locations import Input, locate
from tcw_plugin.data.readers.scan import scan
from tcw_plugin.data.selection import Selection
from tcw_plugin.data.source import Source

__all__ = ["Input", "Selection", "open_prepared", "open_source"]

_EVERYTHING = Selection()


def open_source(inputs: Sequence[Input], selection: Selection = _EVERYTHING) -> Source:
    """Read the headers now, and each field when it is asked for."""
    return Catalogue(scan(locate(inputs)), selection)


def open_prepared(inputs: Sequence[Input], selection: Selection = _EVERYTHING) -> Source:
    """A Source that is fast to read in any order."""
    return InMemory(open_source(inputs, selection), is_store=False)
