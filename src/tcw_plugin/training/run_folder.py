"""A run's folder: what it holds, and who may use it."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.files import atomic_output
from tcw_plugin.model.checkpoint import CHECKPOINT_NAME, Provenance
from tcw_plugin.verification.baseline import CLIMATOLOGY_NAME

# Settings that say where and how a run is computed, and not what it computes.
_FREE_KEYS = ("data.paths", "training.accumulate", "training.save_every")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / CHECKPOINT_NAME
        self.climatology = path / CLIMATOLOGY_NAME
        self.resume_state = path / "resume.safetensors"
        self._record = path / "run.json"

    def check(self, config: Mapping[str, Any], fingerprint: Mapping[str, str] | None = None) -> None:
        """Refuse a folder that is neither new nor this same run, unfinished."""
        if not self._record.is_file():
            if self.path.is_file() or any(not entry.name.startswith(".") for entry in self.path.glob("*")):
                raise TcwError(f"{self.path} already exists, and is not a tcw run. Choose another --out.")
            return
        record = json.loads(self._record.read_text("utf-8"))
        if record["finished"]:
            raise TcwError(f"{self.path} already exists, and holds a finished run. Choose another --out.")
        changes = _differences(record["config"], config)
        if fingerprint:
            changes += _differences({"data": record["fingerprint"]}, {"data": fingerprint})
        if changes:
            raise TcwError(
                f"{self.path} holds an unfinished run that differs from this one: {listing(changes)}. "
                "Undo the change to resume it, or choose another --out."
            )

    @contextmanager
    def claimed(self, provenance: Provenance) -> Iterator[None]:
        """Hold the folder against other processes. The system lets go of it if this one dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise TcwError(
                f"Another process is training in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise TcwError(f"Could not write {self.path}: {error.strerror}.") from None
        with lock:
            self.check(provenance.config, provenance.fingerprint)
            self._write_record(provenance, finished=False)
            self._write("config.yaml", yaml.safe_dump(provenance.config, sort_keys=False))
            yield
            self._write_record(provenance, finished=True)
            self.resume_state.unlink(missing_ok=True)

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        with (
            atomic_output(self.path / "metrics.csv", overwrite=True) as draft,
            draft.open("w", newline="") as file,
        ):
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows({key: f"{value:.9g}" for key, value in row.items()} for row in rows)

    def _write_record(self, provenance: Provenance, finished: bool) -> None:
        self._write(
            self._record.name,
            json.dumps({"finished": finished, **provenance.model_dump(mode="json")}, indent=2),
        )

    def _write(self, name: str, text: str) -> None:
        with atomic_output(self.path / name, overwrite=True) as draft:
            draft.write_text(text, "utf-8")


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if key in _FREE_KEYS or old == new:
        return []
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        keys = dict.fromkeys([*old, *new])
        return [d for k in keys for d in _differences(old.get(k), new.get(k), f"{key}.{k}".lstrip("."))]
    return [f"{key} was {old} and is now {new}"]
