"""`tcw export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tcw_plugin.cli.options import Overwrite, Run


def export(
    run: Run,
    out: Annotated[Path, Option(metavar="FILE.ckpt", help="The checkpoint to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a checkpoint for anemoi-inference."""
    from tcw_plugin.anemoi.export import export

    print(export(run, out, overwrite))
