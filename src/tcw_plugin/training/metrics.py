"""The rows of metrics.csv: means over several steps, with any validation at their end."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tcw_plugin.base.files import atomic_output

Rows = Sequence[Mapping[str, float]]


@dataclass
class Metrics:
    rows: list[dict[str, float]] = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)  # over the steps since the last row

    def add(self, measures: Mapping[str, float]) -> None:
        """A step that is not finite was skipped. It is counted, and left out of the means."""
        counted = measures if math.isfinite(sum(measures.values())) else {"skipped": 1}
        self.sums |= {key: self.sums.get(key, 0.0) + value for key, value in counted.items()}

    def end_row(self, step: int, seconds: float) -> dict[str, float]:
        """The row that ends at this step, made now if there is none."""
        if steps := step - (self.rows[-1]["step"] if self.rows else 0):
            skipped = self.sums.pop("skipped", 0)
            means = {key: total / (steps - skipped) for key, total in self.sums.items()}
            self.rows.append({"step": step, "seconds": seconds} | means | ({"skipped": skipped} if skipped else {}))
            self.sums = {}
        return self.rows[-1]


def write_metrics(path: Path, rows: Rows) -> None:
    with atomic_output(path, overwrite=True) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows({key: f"{value:.9g}" for key, value in row.items()} for row in rows)
