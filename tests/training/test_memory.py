import re

import pytest
import torch
from tiny import CONFIG, random_model, random_source
from training.jobs import largest_difference, train_on

from tcw_plugin import TcwError
from tcw_plugin.config.reading import read_config
from tcw_plugin.data import memory
from tcw_plugin.data.roles import Roles
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.memory import Footprint
from tcw_plugin.training.objective import Objective
from tcw_plugin.training.options import TrainingOptions

GIB = 2**30
# Per sample, 10 GiB are kept, or 3 with recomputation; and 5 GiB for the weights and their four companions.
LARGE = Footprint(weights=GIB, in_blocks=9 * GIB, blocks=9, block_inputs=GIB, elsewhere=GIB)


@pytest.mark.parametrize(
    ("free", "processes", "advice"),
    [
        (60, 1, "With --set training.accumulate=2 it needs about 57.0 GiB"),
        (20, 1, "With --set training.accumulate=8 it needs about 18.0 GiB"),
        (15, 1, "With --set training.accumulate=4 --set training.recompute=true it needs about 12.8 GiB"),
        (8, 4, "--set training.accumulate=2 --set training.recompute=true --set training.strategy=fsdp it needs"),
        (8, 1, "Even one sample at a time will not fit"),
        # It ran out although the estimate fits, so the advice must still need less.
        (200, 1, "With --set training.accumulate=2 it"),
    ],
)
def test_the_advice_is_the_cheapest_change_that_fits(free, processes, advice):
    assert advice in LARGE.advice(TrainingOptions(max_steps=1), processes, free * GIB)


def test_the_stage_that_needs_most_decides():
    options = TrainingOptions(max_steps=1, batch_size=1, stages=[{"rollout": 4}, {"rollout": 2, "members": 3}])
    assert LARGE.need(options, 1) == pytest.approx((5 + 1.3 * 6 * 10) * GIB)


def test_the_footprint_counts_each_block():
    source = random_source()
    dataset, options = Dataset.split(source, Roles.assign(source), None, None), read_config(CONFIG).training
    one, three = (
        Footprint.measure(random_model(source, f"model.backbone.depth={depth}"), dataset, options, torch.device("cpu"))
        for depth in (1, 3)
    )
    tokens = 4 * 6 * 16 * 4  # rows, columns, width, bytes
    assert (one.block_inputs, three.block_inputs) == (tokens, 3 * tokens)
    assert three.in_blocks == pytest.approx(3 * one.in_blocks, rel=0.01)  # they share the context
    assert three.elsewhere == one.elsewhere
    assert one.in_blocks > 16 * tokens  # the MLP alone keeps 9


def test_a_run_that_would_fill_the_machine_is_refused_and_its_advice_works(tmp_path, monkeypatch):
    source = random_source()
    roomy = train_on(source, tmp_path / "roomy")
    monkeypatch.setattr("tcw_plugin.training.memory.room", lambda _: 350_000)
    with pytest.raises(TcwError, match=r"^Out of memory") as raised:
        train_on(source, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    advised = re.findall(r"--set (\S+)", str(raised.value))
    assert advised
    assert largest_difference(train_on(source, tmp_path / "run", *advised), roomy) < 1e-5


def test_a_slurm_job_s_limit_is_shared_by_its_processes(tmp_path, monkeypatch):
    task = tmp_path / "slurm" / "job_7" / "task_0"
    task.mkdir(parents=True)
    (task / "memory.max").write_text("max\n")
    (task.parent / "memory.max").write_text("4000\n")
    (tmp_path / "own").write_text("0::/slurm/job_7/task_0\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert memory.machine_share() == 1000


def full_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("fail", [full_gpu, lambda: torch.empty(2**60, dtype=torch.uint8)])
def test_an_allocation_that_fails_gives_advice(tmp_path, monkeypatch, fail):
    forward = Objective.forward

    def failing(self, batch, *rest):
        return fail() if len(batch.samples) > 2 else forward(self, batch, *rest)

    monkeypatch.setattr(Objective, "forward", failing)
    with pytest.raises(TcwError, match=r"^Out of memory\. .* With --set training.accumulate=2 it needs"):
        train_on(random_source(), tmp_path / "run")
