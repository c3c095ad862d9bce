"""`tcw demo`: the whole product on a simulated atmosphere."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tcw_plugin.api.data import prepare
from tcw_plugin.api.evaluation import evaluate
from tcw_plugin.api.forecasting import load
from tcw_plugin.api.plotting import plot
from tcw_plugin.api.training import train
from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.progress import log
from tcw_plugin.demo.writing import write_simulation

PICTURE_NAME = "forecast.png"

_DAYS = 120
_CONFIG = {
    "model": {
        "embedding": {"size": 4},
        "backbone": {"width": 96, "depth": 3, "tile": 4, "halo": 2, "mlp_ratio": 2},
    },
    "training": {"max_steps": 500, "max_time": "60s", "validations": 2, "validation_starts": 16, "compile": False},
}


def demo(out: Path, overrides: tuple[str, ...] = ()) -> dict[str, Any]:
    """Simulate, train, forecast, score and plot in the folder `out`, and return the scores."""
    out.mkdir(parents=True, exist_ok=True)
    if any(not entry.name.startswith(".") for entry in out.iterdir()):
        raise TcwError(f"{out} already exists, and is not empty. Delete it, or choose another --out.")
    # Out of sight until all is done, so that a demo that was stopped can be run again.
    with TemporaryDirectory(".partial", ".", out) as temporary:
        folder = Path(temporary)
        log.info("Simulating %d days of a small atmosphere. None of this is real weather.", _DAYS)
        data = write_simulation(folder / "simulated.grib", _DAYS)
        model = load(train(_CONFIG, prepare(data, folder / "simulated.zarr"), folder / "run", overrides))
        start, _ = model.metadata.provenance.validation_period
        (forecast,) = model.stream(data, "3d", date=start, every="6h").write(folder / "forecast.grib")
        scores = evaluate(model, data, folder, leads="6h,24h,72h")
        plot(forecast, folder / PICTURE_NAME, variable="2t", lead="48h", truth=[data])
        for made in list(folder.iterdir()):
            made.rename(out / made.name)
    return scores
