"""A set of files that appear together, after the last one is whole."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.files import atomic_output, refuse_existing
from tcw_plugin.base.stopping import uninterrupted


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
        first_draft = renames.enter_context(atomic_output(first, overwrite))
        drafts = {path: first_draft.with_name(f"partial-{n}") for n, path in enumerate(others)}
        yield {first: first_draft, **drafts}
        # Whatever is slow or may fail comes before any file shows, or replaces an earlier one.
        flush([first_draft, *drafts.values()])
        for path, draft in drafts.items():
            shutil.move(draft, renames.enter_context(atomic_output(path, overwrite)))
        refuse_existing(first, overwrite)
        last.enter_context(uninterrupted())


def flush(drafts: Sequence[Path]) -> None:
    """Wait until these files are on the disk."""
    for draft in filter(Path.is_file, drafts):
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
