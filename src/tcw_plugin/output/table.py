"""Scores as plain text."""

from collections.abc import Mapping
from typing import Any

_HEADINGS = (
    "variable",
    "units",
    "lead",
    "starts",
    "RMSE",
    "persistence",
    "climatology",
    "ACC",
    "persistence",
)


def score_table(result: Mapping[str, Any]) -> str:
    rows: list[tuple[str, ...]] = [_HEADINGS]
    for row in result["scores"]:
        rmse = ["-" if value is None else f"{value:.4g}" for value in row["rmse"].values()]
        acc = ["-" if row["acc"][name] is None else f"{row['acc'][name]:.3f}" for name in ("model", "persistence")]
        rows.append((row["variable"], row["units"], row["lead"], str(row["starts"]), *rmse, *acc))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if i < 2 else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    title = (
        f"Forecasts from {result['first_start']} to {result['last_start']}" + " (simulated data)" * result["simulated"]
    )
    return "\n".join([title, *lines])
