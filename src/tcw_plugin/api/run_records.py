"""What a run says of itself: how it was made, and how it is going."""

import time
from collections.abc import Sequence
from dataclasses import astuple
from importlib.metadata import version
from pathlib import Path

from tcw_plugin.base.errors import listing
from tcw_plugin.base.progress import log
from tcw_plugin.config.schema import Config
from tcw_plugin.data.opening import Input
from tcw_plugin.model.checkpoint import Provenance
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.fine_tuning import Parent
from tcw_plugin.training.metrics import Rows, write_metrics
from tcw_plugin.training.options import TrainingOptions
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.trackers import track

_RECORDED_PACKAGES = ("tcw-plugin", "torch", "lightning-fabric", "numpy", "zarr", "safetensors")
_REDRAW_SECONDS = 240  # drawing takes a second of the budget


def describe(config: Config, dataset: Dataset, inputs: Sequence[Input], parent: Parent | None) -> Provenance:
    packages = {kind: choice.package for kind, choice in config.model.choices.items()}
    resolved = config.model_dump(mode="json")
    # Checkpoints get passed around, and URLs and requests can hold keys, so only local paths are recorded.
    local = [each for each in inputs if isinstance(each, str | Path) and "://" not in str(each)]
    resolved["data"]["paths"] = [str(Path(each).absolute()) for each in local]
    inherited = parent.metadata.provenance.trained_periods if parent else []
    if seen := [period for period in inherited if period.overlaps(dataset.validation.period)]:
        log.warning(
            "The validation period overlaps what the model to be fine-tuned was trained on (%s), which flatters "
            "its scores. Set data.validation outside that.",
            listing(seen),
        )
    return Provenance(
        config=resolved,
        seed=config.training.seed,
        versions={name: version(name) for name in (*_RECORDED_PACKAGES, *packages.values())},
        packages=packages,
        fingerprint=dataset.fingerprint(),
        simulated=dataset.source.simulated,
        frequency=dataset.frequency,
        training_period=astuple(dataset.training.period),
        validation_period=astuple(dataset.validation.period),
        inherited_periods=tuple(map(astuple, inherited)),
    )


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
