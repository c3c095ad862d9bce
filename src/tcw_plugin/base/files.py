"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tcw_plugin.base.errors import TcwError


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    if not overwrite and os.path.lexists(path):
        raise TcwError(f"{path} already exists. Choose another --out, or replace it with --overwrite.")


@contextmanager
def atomic_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden name at which to build a file or folder; it becomes `path` if the block succeeds."""
    refuse_existing(path, overwrite)
    new_folders = [folder for folder in path.parents if not folder.exists()]
    scratch = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
        draft = scratch / "partial"
        yield draft
        refuse_existing(path, overwrite)
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif path.is_dir():
            path.rename(scratch / "replaced")
        draft.replace(path)
    except OSError as error:
        raise TcwError(f"Could not write {path}: {error.strerror or error}.") from error
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        for folder in new_folders:
            with suppress(OSError):  # it holds the output, or someone else's
                folder.rmdir()
