"""Outputs that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tcw_plugin.base.errors import TcwError


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    if not overwrite and os.path.lexists(path):
        raise TcwError(f"{path} already exists. Choose another --out, or replace it with --overwrite.")


@contextmanager
def parent_folders(path: Path) -> Iterator[None]:
    """Make the folders above `path`, and afterwards remove those that were made for nothing."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in new_folders:
            with suppress(OSError):  # it holds the output, or someone else's
                folder.rmdir()


@contextmanager
def atomic_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden name at which to build a file or folder; it becomes `path` if the block succeeds."""
    refuse_existing(path, overwrite)
    try:
        with (
            parent_folders(path),
            TemporaryDirectory(".partial", f".{path.name}.", path.parent, ignore_cleanup_errors=True) as scratch,
        ):
            draft = Path(scratch, "partial")
            yield draft
            refuse_existing(path, overwrite)
            if draft.is_file():
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
            elif draft.is_dir() and path.is_dir():
                path.rename(Path(scratch, "replaced"))
            draft.replace(path)
    except OSError as error:
        raise TcwError(f"Could not write {path}: {error.strerror or error}.") from error
