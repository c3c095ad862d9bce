"""What a caller wants from its inputs."""

from dataclasses import dataclass, field
from datetime import timedelta

from tcw_plugin.base.times import Period
from tcw_plugin.grid.grid import Grid


@dataclass(frozen=True)
class Selection:
    variables: tuple[str, ...] | None = None  # None takes all that are usable
    period: Period = field(default_factory=Period)
    frequency: timedelta | None = None
    # A spacing in degrees regrids any input. A model's Grid takes only input that is at least as fine.
    grid: float | Grid | None = None
    member: int | None = None
    optional: tuple[str, ...] = ()  # variables that are taken if present
