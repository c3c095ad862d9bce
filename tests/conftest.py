import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tiny models gain nothing from threads, which crawl when other processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real ERA5 samples; tests that ask for it skip when it is absent."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real ERA5 samples are absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TCW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A GRIB file of 20 simulated days on a coarse global grid."""
    from tcw_plugin.demo.writing import write_simulation

    return write_simulation(tmp_path_factory.mktemp("data") / "simulated.grib", 20, spacing=15)


@pytest.fixture(scope="session")
def run(simulated, tmp_path_factory):
    """The run folder of a tiny model, briefly trained on `simulated`. Tests must not change it."""
    from tiny import CONFIG

    import tcw_plugin

    return tcw_plugin.train(CONFIG, simulated, tmp_path_factory.mktemp("runs") / "run", ["training.max_steps=30"])
