"""One field of a written forecast."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from tcw_plugin.grid.grid import Grid, Values
from tcw_plugin.variables.table import Variable


@dataclass(frozen=True)
class StoredField:
    variable: Variable  # `gh` is read as `z`
    grid: Grid
    start: datetime
    lead: timedelta
    window: timedelta  # what an accumulation or extreme covers; zero for an instant
    member: int | None
    simulated: bool
    load: Callable[[], Values]  # in tcw's units
