"""The charts of one variable. An `entry` is one model's part of an evaluation's result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcw_plugin.output.plots.styles import Style
from tcw_plugin.output.report.charts import Axis, Chart, Line, lead_axis, value_axis, wavelength_axis
from tcw_plugin.verification.summary import USEFUL_ACC, Row

Entries = Sequence[Mapping[str, Any]]

_COLOURS = 6
_SPECTRUM_POINTS = 48
# Title, whether it has the variable's units, the baselines beside it, and the value to read it against.
_SCORES = {
    "rmse": ("RMSE", True, ("persistence", "climatology"), None),
    "acc": ("Anomaly correlation", False, ("persistence",), USEFUL_ACC),
    "activity": ("Activity: forecast / true deviation", False, (), 1.0),
    "bias": ("Bias", True, (), 0.0),
    "crps": ("CRPS", True, ("persistence", "climatology"), None),
    "spread_skill": ("Spread / skill", False, (), 1.0),
}
_RANK_AXIS = Axis([(0.06, "below"), (0.5, "middle"), (0.94, "above")], "the truth among the members", (0, 1))


def colour(place: int) -> str:
    """Past the last colour they come again, dashed."""
    return f"c{place % _COLOURS}" + " again" * (place >= _COLOURS)


def rows_of(rows: Sequence[Row], name: str) -> list[Row]:
    return [row for row in rows if row["variable"] == name]


def score_charts(entries: Entries, name: str, style: Style) -> list[Chart]:
    tables = [rows_of(entry["scores"], name) for entry in entries]
    charts = []
    for key, (title, has_units, baselines, guide) in _SCORES.items():
        scale = style.scale if has_units else 1
        if key == "crps" and not any(entry["members"] for entry in entries):
            continue
        models = [_score_line(rows, key, "model", colour(place), scale) for place, rows in enumerate(tables)]
        if any(np.isfinite(line.y).any() for line in models):
            lines = [*(_score_line(tables[0], key, each, each, scale) for each in baselines), *models[::-1]]
            axes = lead_axis(tables[0][-1]["lead_hours"]), value_axis(lines, 0, guide or 0)
            charts.append(Chart(f"{title}, {style.units}" if has_units else title, *axes, lines, guide))
    return charts


def _score_line(rows: Sequence[Row], key: str, forecaster: str, style: str, scale: float) -> Line:
    # Several bands would only muddy each other; the comparison has intervals of its own.
    intervals = [row["intervals"][key] for row in rows if forecaster == "model" and "change" not in row]
    values = np.array([row[key][forecaster] for row in rows], float) * scale
    band = [each and [end * scale for end in each] for each in intervals]
    return Line(f"{style} dots" if forecaster == "model" else style, [row["lead_hours"] for row in rows], values, band)


def spectrum_charts(entries: Entries, name: str, style: Style, leads: Sequence[str]) -> list[Chart]:
    """The power at the first of these leads, then its ratio to the truth's at each."""
    kilometres = np.array(entries[0]["wavelengths_km"])
    kept = np.unique(np.geomspace(1, len(kilometres), _SPECTRUM_POINTS).round().astype(int)) - 1
    x, axis = np.log10(kilometres[kept]), wavelength_axis(kilometres.tolist())
    charts: list[Chart] = []
    for lead in leads:
        found = _at(entries, "spectra", name, lead)
        if not found:
            continue
        with np.errstate(divide="ignore", invalid="ignore"):
            if not charts:
                powers = [("truth", found[-1][1]["truth"]), *((tint, row["forecast"]) for tint, row in found)]
                lines = [Line(tint, x, np.log10(np.take(power, kept) * style.scale**2)) for tint, power in powers]
                title = f"Anomaly power at {lead}, ({style.units})²"
                charts.append(Chart(title, axis, value_axis(lines, whole_powers=True), lines))
            lines = [Line(tint, x, np.divide(row["forecast"], row["truth"])[kept]) for tint, row in found]
        charts.append(Chart(f"Power / truth's at {lead}", axis, value_axis(lines, 0, 1), lines, 1))
    return charts


def rank_charts(entries: Entries, name: str, leads: Sequence[str]) -> list[Chart]:
    """Heights are against a flat histogram's, so that ensembles of any size can share a chart."""
    charts = []
    for lead in leads:
        lines = []
        for tint, row in _at(entries, "rank_histograms", name, lead):
            ranks = len(row["shares"])
            edges, heights = np.linspace(0, 1, ranks + 1).repeat(2), np.repeat(row["shares"], 2) * ranks
            lines.append(Line(f"{tint} bars", edges, np.r_[0, heights, 0]))
        if lines:
            charts.append(Chart(f"Rank histogram at {lead}", _RANK_AXIS, value_axis(lines, 0, 1.5), lines, 1))
    return charts


def _at(entries: Entries, key: str, name: str, lead: str) -> list[tuple[str, Row]]:
    """Each entry's colour and row, the first last so that it is drawn on top."""
    return [
        (colour(place), row)
        for place, entry in enumerate(entries)
        for row in rows_of(entry.get(key, ()), name)
        if row["lead"] == lead
    ][::-1]
