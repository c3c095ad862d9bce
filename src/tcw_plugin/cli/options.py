"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[
    list[str], Argument(metavar="PATH...", help="Files, folders, globs, URLs or stores, in any mix.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder or a checkpoint file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Member = Annotated[int | None, Option(metavar="N", help="The member to read, where the input has several.")]
