"""A hidden folder beside the store, which outlives a kill and becomes the store in one rename."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.files import parent_folders


def _workplace(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def restore_replaced(path: Path) -> None:
    """Undo a kill that fell between moving the old store away and moving the new one in."""
    replaced = _workplace(path) / "replaced"
    if replaced.exists() and not path.exists():
        replaced.rename(path)


@contextmanager
def resumable_output(path: Path, job: str) -> Iterator[Path]:
    """Yield the folder to build in. It keeps what an interrupted run of the same `job` left there."""
    workplace = _workplace(path)
    try:
        with parent_folders(workplace / "lock"), FileLock(workplace / "lock", timeout=0):
            temporary = _claim(workplace, job)
            try:
                yield temporary
            except TcwError as error:
                # Refused input has to change, and then the work is void. A read that failed may succeed later.
                if error.__cause__ is None:
                    shutil.rmtree(workplace, ignore_errors=True)
                raise
            if path.exists():
                path.rename(workplace / "replaced")
            temporary.rename(path)
            shutil.rmtree(workplace, ignore_errors=True)
    except Timeout:
        raise TcwError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise TcwError(
            f"Could not write {path}: {error.strerror or error}. Mend that and run the same command to go on."
        ) from error


def _claim(workplace: Path, job: str) -> Path:
    temporary, record = workplace / "store", workplace / "job"
    shutil.rmtree(workplace / "replaced", ignore_errors=True)
    if not (record.exists() and record.read_text() == job):
        record.unlink(missing_ok=True)
        if temporary.exists():
            shutil.rmtree(temporary)
        record.write_text(job)
    (temporary / "data").mkdir(parents=True, exist_ok=True)
    return temporary
