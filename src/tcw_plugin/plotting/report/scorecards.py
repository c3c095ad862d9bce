"""Tables of variables against leads, coloured so that a glance shows where a model is good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tcw_plugin.verification.summary import Row

_MOST_LEADS = 10


@dataclass(frozen=True)
class Cell:
    text: str = ""
    shade: str = ""  # a class of the page's style sheet


def table_leads(rows: Sequence[Row]) -> list[str]:
    """As many as fit across a page: whole days if there are too many, and then evenly fewer."""
    hours = {row["lead"]: row["lead_hours"] for row in rows}
    leads = sorted(hours, key=hours.__getitem__)
    days = [lead for lead in leads if not hours[lead] % 24]
    leads = days if len(leads) > _MOST_LEADS and len(days) >= 3 else leads
    return leads[:: -len(leads) // _MOST_LEADS][::-1]


def cells(rows: Sequence[Row], leads: Sequence[str], cell: Callable[[Row], Cell]) -> list[Cell]:
    by_lead = {row["lead"]: row for row in rows}
    return [cell(by_lead[lead]) if lead in by_lead else Cell() for lead in leads]


def shown_score(row: Row, key: str, forecaster: str) -> float | None:
    """A baseline's CRPS is its absolute error, which an ensemble without any skill would beat by its spread alone.

    So it is shown as that of a reliable ensemble around the baseline, if its errors are normal.
    """
    value = row[key][forecaster]
    return value / 2**0.5 if value and key == "crps" and forecaster != "model" else value


def error_cell(row: Row, key: str, scale: float) -> Cell:
    """Shaded by the gain on the better baseline."""
    model, *baselines = (shown_score(row, key, forecaster) for forecaster in row[key])
    best = min((value for value in baselines if value is not None), default=None)
    shade = _shade(model / best - 1, (0.02, 0.15, 0.4)) if best and model is not None else ""
    return Cell(number(model, scale), shade)


def change_cell(row: Row, key: str) -> Cell:
    """Shaded only if the interval leaves no doubt of the sign."""
    value, interval = row["change"][key]["value"], row["change"][key]["interval"]
    if value is None:
        return Cell()
    if not interval:
        return Cell(f"{value:+.1%} ± ?")
    shade = _shade(value, (0, 0.05, 0.15)) if interval[0] * interval[1] > 0 else ""
    return Cell(f"{value:+.1%} ± {100 * (interval[1] - value):.1f}", shade)


def number(value: float | None, scale: float = 1) -> str:
    """To three digits, with the zeros that keep a column aligned."""
    return "-" if value is None else f"{value * scale:#.3g}".removesuffix(".")


def _shade(change: float, steps: Sequence[float]) -> str:
    depth = int(np.searchsorted(steps, abs(change)))
    return f"{'worse' if change > 0 else 'better'}{depth}" if depth else ""
