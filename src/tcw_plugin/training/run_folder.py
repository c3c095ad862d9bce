"""A run's folder: what it holds, and who may use it."""

import json
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.files import atomic_output
from tcw_plugin.model.checkpoint import CHECKPOINT_NAME, Provenance
from tcw_plugin.verification.baseline import CLIMATOLOGY_NAME

# Settings that say where and how a run is computed, and not what it computes.
_HOW = ("accumulate", "recompute", "devices", "strategy", "compile", "precision", "save_every", "trackers")
_FREE_KEYS = ("data.paths", "forecast", *(f"training.{key}" for key in _HOW))
_WORTH_KEEPING = 600  # seconds of work on the statistics, which a failed start then leaves for the next


class RunFolder:
    def __init__(self, path: Path, complete: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> None:
        """`complete` gives a stored config the keys that later versions of tcw or its plugins have added."""
        self.path, self._complete = path, complete
        self.checkpoint = path / CHECKPOINT_NAME
        self.climatology = path / CLIMATOLOGY_NAME
        self.climatology_sums = path / "climatology-sums.safetensors"
        self.statistics = path / "statistics.safetensors"
        self.resume_state = path / "resume.safetensors"
        self.metrics = path / "metrics.csv"
        self.curves = path / "curves.png"
        self.kept_weights = path / "fine-tuning.txt"
        self._record, self._config, self._lock = path / "run.json", path / "config.yaml", path / ".lock"
        self._begun: float | None = None  # when this process made the folder a run

    @contextmanager
    def claimed(self, config: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder against other processes. The system lets go of it if this one dies."""
        try:
            self._read_record()
            new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._lock).acquire(blocking=False)
        except Timeout:
            raise TcwError(
                f"Another process is training in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise TcwError(f"Could not write {self.path}: {error.strerror}.") from None
        with lock:
            self._sweep()
            self._refuse_changes({"config": config})
            try:
                yield
            except BaseException as error:
                is_signal = not isinstance(error, Exception)
                if not (is_signal and (self.climatology_sums.exists() or self.statistics.exists())):
                    self._undo_failed_start(new_folders)
                raise

    def begin(self, provenance: Provenance) -> None:
        """Record what the run is made from, once that is known to be what it was."""
        self._refuse_changes({"fingerprint": {"data": provenance.fingerprint}})
        if not self._record.exists():
            self._begun = time.monotonic()
        self._write_record(provenance, finished=False)
        self.write(self._config, yaml.safe_dump(provenance.config, sort_keys=False))

    def finish(self, provenance: Provenance) -> None:
        self._write_record(provenance, finished=True)
        self._drop_working_files()

    def write(self, path: Path, text: str) -> None:
        with atomic_output(path, overwrite=True) as temporary:
            temporary.write_text(text, "utf-8")

    def _read_record(self) -> dict[str, Any] | None:
        """None for a new folder. One that is neither new nor an unfinished run is refused."""
        if not self._record.is_file():
            if self.path.is_file() or any(not entry.name.startswith(".") for entry in self.path.glob("*")):
                raise TcwError(f"{self.path} already exists, and is not a tcw run. Choose another --out.")
            return None
        try:
            stored = json.loads(self._record.read_text("utf-8"))
            finished, record = stored["finished"], {"config": stored["config"], "fingerprint": stored["fingerprint"]}
        except (ValueError, KeyError, TypeError):
            raise TcwError(f"{self._record} is damaged, or is not tcw's. Choose another --out.") from None
        if finished:
            with suppress(OSError):
                self._drop_working_files()  # if a kill came just before that
            raise TcwError(f"{self.path} already exists, and holds a finished run. Choose another --out.")
        return record | {"fingerprint": {"data": record["fingerprint"]}}

    def _refuse_changes(self, now: Mapping[str, Any]) -> None:
        """Until a step has been saved, there is nothing to hold a run to."""
        record = self._read_record()
        if record and self.resume_state.exists():
            record["config"] = self._complete(record["config"])
            if changes := [change for part in now for change in _differences(record[part], now[part])]:
                raise TcwError(
                    f"{self.path} holds an unfinished run that differs from this one: {listing(changes)}. "
                    "Undo the change to resume it, or choose another --out."
                )
        elif self.checkpoint.exists():
            raise TcwError(
                f"{self.path} has a checkpoint, but no {self.resume_state.name} to go on from. "
                "Choose another --out, and name this run in training.start_from to keep its weights."
            )

    def _undo_failed_start(self, new_folders: list[Path]) -> None:
        brief = self._begun is not None and time.monotonic() - self._begun < _WORTH_KEEPING
        if self.resume_state.exists() or self.checkpoint.exists() or (self._record.exists() and not brief):
            return
        with suppress(OSError):  # the failure itself is what the user must see
            prepared = self.statistics, self.climatology, self.climatology_sums, self.kept_weights
            for file in (*prepared, self._config, self._record, self._lock):
                file.unlink(missing_ok=True)
            for folder in new_folders:
                folder.rmdir()

    def _drop_working_files(self) -> None:
        self.resume_state.unlink(missing_ok=True)
        self.climatology_sums.unlink(missing_ok=True)
        self.statistics.unlink(missing_ok=True)  # the checkpoint has them
        self._sweep()

    def _sweep(self) -> None:
        """Remove the run's own temporary files, which a kill may have left."""
        own = tuple(f".{path.name}." for path in vars(self).values() if isinstance(path, Path))
        for temporary in self.path.glob(".*.partial"):
            if temporary.name.startswith(own):
                shutil.rmtree(temporary, ignore_errors=True)

    def _write_record(self, provenance: Provenance, finished: bool) -> None:
        self.write(self._record, json.dumps({"finished": finished, **provenance.model_dump(mode="json")}, indent=2))


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if key in _FREE_KEYS or old == new:
        return []
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        keys = dict.fromkeys([*old, *new])
        return [d for k in keys for d in _differences(old.get(k), new.get(k), f"{key}.{k}".lstrip("."))]
    return [f"{key} was {old} and is now {new}"]
