"""A forecast through time at one place."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from tcw_plugin.base.errors import TcwError
from tcw_plugin.plotting.captions import headline, latitude_text, longitude_text, moment
from tcw_plugin.plotting.forecast import PlottedForecast
from tcw_plugin.plotting.styles import style_of

_BLUE = "#1f66ac"


def meteogram(
    forecast: PlottedForecast, leads: Sequence[timedelta], point: int, truth: Mapping[timedelta, float]
) -> Figure:
    style = style_of(forecast.variable)
    place = f"{latitude_text(forecast.grid.latitudes[point])} {longitude_text(forecast.grid.longitudes[point])}"
    members = style.shown([forecast.at_point(lead, point) for lead in leads])
    if np.isnan(members).all():
        raise TcwError(f"{forecast.variable.name} is missing at {place}. Choose another --point.")
    times = date2num([forecast.start + lead for lead in leads])

    figure = Figure((9, 4.2), layout=ConstrainedLayoutEngine(w_pad=0.15))
    axes = figure.subplots()
    is_ensemble = len(forecast.members) > 1
    if is_ensemble:
        axes.plot(times, members, color=_BLUE, alpha=0.35, linewidth=0.8)[0].set_label("Members")
    axes.plot(times, members.mean(axis=1), ".-", color=_BLUE, label="Mean" if is_ensemble else "Forecast")
    if truth:
        observed = date2num([forecast.start + lead for lead in truth])
        axes.plot(observed, style.shown(list(truth.values())), "o", color="black", markersize=4, label="Truth")
    axes.set_title(
        f"{headline(forecast, is_mean=False)}\n{place} (nearest grid point), start {moment(forecast.start)}",
        fontsize=11,
    )
    axes.set(xlabel="Valid time (UTC)", ylabel=style.units)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
