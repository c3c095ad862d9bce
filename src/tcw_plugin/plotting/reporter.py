"""What a run shows of itself while it trains."""

import time

from tcw_plugin.model.checkpoint import Provenance
from tcw_plugin.training.metrics import Rows, write_metrics
from tcw_plugin.training.options import TrainingOptions
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.trackers import track

_REDRAW_SECONDS = 240  # drawing takes a second of the budget


class Reporter:
    """Keeps the metrics file, the picture and the trackers up to date."""

    def __init__(self, folder: RunFolder, provenance: Provenance, options: TrainingOptions) -> None:
        self._folder, self._provenance, self._trackers = folder, provenance, options.trackers
        self._drawn = time.monotonic()

    def __call__(self, rows: Rows, finished: bool = False) -> None:
        folder = self._folder
        write_metrics(folder.metrics, rows)
        track(self._trackers, folder.path, self._provenance.config, rows, finished)
        if finished or time.monotonic() - self._drawn > _REDRAW_SECONDS:
            from tcw_plugin.plotting.training import draw_curves

            draw_curves(rows, folder.curves, folder.path.resolve().name + " (simulated)" * self._provenance.simulated)
            self._drawn = time.monotonic()
