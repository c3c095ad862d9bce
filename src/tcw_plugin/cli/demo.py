"""`tcw demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tcw_plugin.cli.options import Overrides
from tcw_plugin.verification.table import score_table


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder for the results.")] = Path("tcw-demo"),
    overrides: Overrides = None,
) -> None:
    """Train, forecast, score and plot on a simulated atmosphere."""
    from tcw_plugin.api.demo import PICTURE_NAME, demo

    print(score_table(demo(out, tuple(overrides or ()))))
    print(f"A picture of the simulated forecast: {out / PICTURE_NAME}")
