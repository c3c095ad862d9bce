"""GRIB2 into a file, or into memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tcw_plugin.forecasting.frames import Frame, Outline
from tcw_plugin.output.options import DEFAULTS, OutputOptions
from tcw_plugin.output.parts import Part
from tcw_plugin.output.subset import Subset, as_outlined


class GribWriter:
    def __init__(self, outline: Outline, options: OutputOptions) -> None:
        from tcw_plugin.output.grib.encoder import Encoder  # ecCodes is slow to import

        self.encoder = Encoder(outline, options)

    def append(self, draft: Path, part: Part, frame: Frame) -> None:
        with draft.open("ab") as file:
            for pieces in self.encoder.messages(frame, part.members):
                file.writelines(pieces)


def grib_messages(outline: Outline, frames: Iterable[Frame], options: OutputOptions = DEFAULTS) -> Iterator[bytes]:
    """The messages that `write_forecast` would put in a GRIB file, one at a time."""
    subset = Subset(outline, options)
    encoder = GribWriter(subset.outline, options).encoder
    return (
        b"".join(pieces)
        for frame in as_outlined(outline, frames)
        for pieces in encoder.messages(subset(frame), range(outline.members or 1))
    )
