"""The way in to the data layer: inputs and a selection give a Source."""

from collections.abc import Sequence

from tcw_plugin.data.catalogue import Catalogue
from tcw_plugin.data.memory import InMemory, fits_in_memory
from tcw_plugin.data.readers.locations import Input, locate
from tcw_plugin.data.readers.scan import scan
from tcw_plugin.data.readers.series import Series
from tcw_plugin.data.selection import Selection
from tcw_plugin.data.source import Source

__all__ = ["Input", "Selection", "open_prepared", "open_source"]

_EVERYTHING = Selection()


def open_source(inputs: Sequence[Input], selection: Selection = _EVERYTHING) -> Source:
    """Read the headers now, and each field when it is asked for."""
    return Catalogue(scan(locate(inputs)), selection)


def open_prepared(inputs: Sequence[Input], selection: Selection = _EVERYTHING) -> Source:
    """A Source that is fast to read in any order: in memory if it is small, and from a store if not."""
    from tcw_plugin.data.preparing import cached_store  # which loads zarr

    source = cached_store(locate(inputs), selection)
    if not isinstance(source, Catalogue):
        stored = [part for part in scan([source]) if isinstance(part, Series)]
        names = tuple(part.variable.name for part in stored)
        source = Catalogue(stored, Selection(names, frequency=selection.frequency))
    times = source.complete_times()
    return InMemory(source, times) if fits_in_memory(source, times) else source
