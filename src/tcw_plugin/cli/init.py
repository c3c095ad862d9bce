"""`tcw init`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tcw_plugin.cli.options import Inputs, Member, Overwrite


def init(
    paths: Inputs,
    out: Annotated[Path, Option(metavar="FILE", help="The config to write.")] = Path("tcw.yaml"),
    member: Member = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a working config for some data."""
    from tcw_plugin.api.starter import write_starter

    write_starter(paths, out, member, overwrite)
    print(out)
