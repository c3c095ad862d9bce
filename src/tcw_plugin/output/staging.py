"""A set of files that appear together, after the last one is whole."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tcw_plugin.base.files import atomic_output, refuse_existing


@contextmanager
def staged_outputs(paths: Sequence[Path], overwrite: bool) -> Iterator[dict[Path, Path]]:
    """Yield a hidden draft name for each path. All drafts share one folder, so a kill leaves only that."""
    first, *others = paths
    for path in others:
        refuse_existing(path, overwrite)
    with ExitStack() as undo:
        with atomic_output(first, overwrite) as first_draft:
            drafts = {path: first_draft.with_name(f"partial-{n}") for n, path in enumerate(others)}
            yield {first: first_draft, **drafts}
            # Whatever is slow or may fail comes before the first file shows.
            flush([first_draft, *drafts.values()])
            for path in paths:
                refuse_existing(path, overwrite)
            for path, draft in drafts.items():
                with atomic_output(path, overwrite) as beside_path:
                    shutil.move(draft, beside_path)
                undo.callback(shutil.rmtree if path.is_dir() else os.unlink, path)
        undo.pop_all()


def flush(drafts: Sequence[Path]) -> None:
    """Wait until these files are on the disk."""
    for draft in filter(Path.is_file, drafts):
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
