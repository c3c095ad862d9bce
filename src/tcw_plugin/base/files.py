"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.stopping import uninterrupted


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
            temporary = Path(scratch, "partial")
            yield temporary
            refuse_existing(path, overwrite)
            if temporary.is_file():
                with temporary.open("r+b") as file:
                    os.fsync(file.fileno())
            elif temporary.is_dir() and path.is_dir():
                path.rename(Path(scratch, "replaced"))
            temporary.replace(path)
    except OSError as error:
        raise TcwError(f"Could not write {path}: {error.strerror or error}.") from error


def refuse_unwritable(paths: Sequence[Path], overwrite: bool) -> None:
    """For use before the work, which may be long."""
    for path in paths:
        refuse_existing(path, overwrite)
        folder = next(filter(os.path.lexists, path.parents))
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise TcwError(f"Could not write {path}: {folder} is not a writable folder. Choose another --out.")


@contextmanager
def staged_outputs(paths: Sequence[Path], overwrite: bool) -> Iterator[dict[Path, Path]]:
    """Yield a hidden draft name for each path. All drafts share one folder, so a kill leaves only that."""
    refuse_unwritable(paths, overwrite)
    first, *others = paths
    with ExitStack() as last, ExitStack() as renames:
        first_temporary = renames.enter_context(atomic_output(first, overwrite))
        temporaries = {path: first_temporary.with_name(f"partial-{n}") for n, path in enumerate(others)}
        yield {first: first_temporary, **temporaries}
        # Whatever is slow or may fail comes before any file shows, or replaces an earlier one.
        flush([first_temporary, *temporaries.values()])
        for path, temporary in temporaries.items():
            shutil.move(temporary, renames.enter_context(atomic_output(path, overwrite)))
        refuse_existing(first, overwrite)
        last.enter_context(uninterrupted())


def flush(temporaries: Sequence[Path]) -> None:
    """Wait until these files are on the disk."""
    for temporary in filter(Path.is_file, temporaries):
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
