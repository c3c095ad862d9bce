import os

import pytest
from gpu.pretend.client import obstacle, started


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    """Runs commands and functions on a pretend CUDA device."""
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the pretend GPU needs {reason}")
    with started(tmp_path_factory.mktemp("pretend")) as client:
        yield client
