import pytest

from tcw_plugin.base import ranks
from tcw_plugin.base.errors import TcwError


def test_a_step_with_fewer_tasks_than_its_job_is_refused(monkeypatch):
    for key, value in {"STEP_NUM_TASKS": 2, "NTASKS": 2, "NNODES": 1, "NTASKS_PER_NODE": 8}.items():
        monkeypatch.setenv(f"SLURM_{key}", str(value))
    with pytest.raises(TcwError, match="--ntasks-per-node"):
        ranks.launcher()
