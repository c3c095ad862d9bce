"""The files of `tcw forecast`, written by one process or shared out over those of a job."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from tcw_plugin.api.forecasting import Forecast
from tcw_plugin.base import ranks
from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.files import refuse_existing
from tcw_plugin.base.progress import log
from tcw_plugin.base.times import format_duration, format_time
from tcw_plugin.forecasting.frames import Frame, Outline
from tcw_plugin.output.options import OutputOptions
from tcw_plugin.output.parts import split

Stream = Callable[..., Forecast]  # `Model.stream`, with its arguments filled in


class AlreadyWrittenError(TcwError):
    """Every output exists. For a scheduled job that means that there is nothing new, and not that it failed."""

    exit_status = 3


def write_shared(stream: Stream, out: str, options: OutputOptions) -> list[Path]:
    """The files that one process would write. Only the first rank is told their names."""
    whole = stream()
    outline = whole.outline
    paths = [part.path for part in split(out, outline)]
    try:
        for path in paths:
            refuse_existing(path, options.overwrite)
    except TcwError as error:
        if all(map(os.path.exists, paths)):
            raise AlreadyWrittenError(str(error)) from None
        raise
    log.info(
        "Forecasting %s from %s.", format_duration(outline.leads[-1]), listing(map(format_time, outline.starts), 4)
    )
    if ranks.count() == 1:
        return whole.write(out, options)
    ranks.wait()  # so that none takes another's new file for an old one
    # Encoding takes longer than a GPU's step, so it is best if each rank writes files of its own.
    if "{date}" in out and len(outline.starts) >= ranks.count():
        _write_dates(stream, outline, out, options)
    elif (outline.members or 1) >= ranks.count():
        _write_members(stream, outline, out, options)
    else:
        raise TcwError(
            f"This forecast cannot be shared by {ranks.count()} processes. Give at least as many --members, or as "
            "many dates with {date} in --out; or start fewer processes."
        )
    ranks.wait()
    return paths if ranks.is_first() else []


def _write_dates(stream: Stream, outline: Outline, out: str, options: OutputOptions) -> None:
    dates = ranks.share(split("{date}", outline))  # named as they are among all the dates
    frames = stream(date=[date.starts[0] for date in dates], max_age=None).frames
    for date in dates:
        one = Forecast(replace(outline, starts=date.starts), islice(frames, len(outline.leads)))
        one.write(out.replace("{date}", date.path.name), options)


def _write_members(stream: Stream, outline: Outline, out: str, options: OutputOptions) -> None:
    own = ranks.share(range(outline.members or 1))
    frames = stream(date=outline.starts, max_age=None, members=len(own), first_member=own[0]).frames

    def together() -> Iterator[Frame]:
        for frame in frames:
            yield replace(frame, values=np.concatenate(ranks.collected(frame.values)))

    if ranks.is_first():
        Forecast(outline, together()).write(out, options)
    else:
        for frame in frames:
            ranks.collected(frame.values)
