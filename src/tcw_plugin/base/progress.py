"""Progress bars and notices. Both go to stderr, which leaves stdout to results."""

import logging

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("tcw")


def progress_bar(show: bool = True) -> Progress:
    """A bar that shows only on a terminal."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (show and console.is_terminal and log.isEnabledFor(logging.WARNING)),
    )
