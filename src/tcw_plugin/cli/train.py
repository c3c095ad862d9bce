"""`tcw train`"""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tcw_plugin.base.stopping import SCHEDULER_SIGNALS, stoppable, uninterrupted
from tcw_plugin.cli.options import Device, Overrides


def train(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A YAML config, or the name of one that tcw ships.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder. An unfinished run there is resumed.")],
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="The data, in place of the config's data.paths.")
    ] = None,
    overrides: Overrides = None,
    device: Device = None,
) -> None:
    """Train a model.

    Exit status 75 means that a signal stopped the run, and that the same command will go on with it.
    """
    for number in SCHEDULER_SIGNALS:  # once the run has finished, there is nothing left to stop
        signal.signal(number, signal.SIG_IGN)
    with stoppable():
        with uninterrupted():  # torch does not survive an exception while it loads
            from lightning_fabric.utilities import rank_zero_only

            from tcw_plugin.api.training import train

        run = train(config, paths or None, out, overrides or (), device=device)
    rank_zero_only(print)(run)
