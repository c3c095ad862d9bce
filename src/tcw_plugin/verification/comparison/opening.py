"""From what a user names to contenders."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.opening import Opener
from tcw_plugin.forecasting.schedules import Schedule
from tcw_plugin.forecasting.trained import TrainedModel
from tcw_plugin.model.card import is_run
from tcw_plugin.model.checkpoint import CHECKPOINT_NAME
from tcw_plugin.verification.comparison.files import ForecastFile
from tcw_plugin.verification.comparison.forecast_source import ForecastSource
from tcw_plugin.verification.comparison.runs import Run
from tcw_plugin.verification.forecast_files import open_forecast
from tcw_plugin.writers.formats import is_zarr

Entry = str | Path | TrainedModel


def open_forecasts(
    entries: Sequence[Entry],
    load: Callable[[Path], TrainedModel],
    open_data: Opener,
    steps: str | Schedule | None,
    members: int | None,
    seed: int,
) -> list[ForecastSource]:
    """`members` is for the first run, and for any other that was trained to make ensembles."""
    forecasts: list[ForecastSource] = []
    has_run = False
    paths = [_path(entry) for entry in entries]
    for entry, path, name in zip(entries, paths, _names(paths), strict=True):
        if isinstance(entry, TrainedModel) or _is_run(path):
            model = entry if isinstance(entry, TrainedModel) else load(path)
            ensemble = model.ensemble(members, seed)
            forecasts.append(
                Run(name, model, open_data, steps, ensemble if ensemble and (ensemble.noisy or not has_run) else None)
            )
            has_run = True
        else:
            forecasts.append(ForecastFile(name, open_forecast(path)))
    if not has_run and (steps or members is not None):
        raise TcwError("--steps and --members are for runs. A forecast file is scored as it is: leave them out.")
    return forecasts


def _is_run(path: Path) -> bool:
    if not (path.suffix or path.exists()):
        raise TcwError(f"{path} does not exist. Give a run folder, a checkpoint or a forecast file.")
    return is_run(path) or (path.is_dir() and not is_zarr(path))


def _path(entry: Entry) -> Path:
    path = entry.path if isinstance(entry, TrainedModel) else Path(entry).expanduser()
    return path.parent if path.name == CHECKPOINT_NAME and path.is_file() else path


def _names(paths: Sequence[Path]) -> list[str]:
    """The last part of each path, or as much more as tells them apart."""
    parts = [path.absolute().parts for path in paths]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    names = [str(Path(*each[-depth:])) for each in parts]
    return [f"{name} ({place + 1})" if names.index(name) < place else name for place, name in enumerate(names)]
