"""`tcw train`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tcw_plugin.cli.options import Overrides


def train(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A YAML config, or the name of one that tcw ships.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run folder. An unfinished run there is resumed.")],
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="The data, in place of the config's data.paths.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Train a model."""
    from lightning_fabric.utilities import rank_zero_only

    from tcw_plugin.api.training import train

    rank_zero_only(print)(train(config, paths or None, out, overrides or ()))
