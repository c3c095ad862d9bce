import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from tiny import tcw
from training.jobs import (
    LOOPBACK,
    STAGED,
    clip_hard,
    free_port,
    job,
    largest_difference,
    metrics,
    sets,
    signal_at_step,
    succeed,
    write_config,
)

from tcw_plugin import TcwError, train
from tcw_plugin.base import ranks
from tcw_plugin.model.checkpoint import load_checkpoint

ENVIRONMENT = LOOPBACK | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def alone(simulated, tmp_path_factory):
    return train(STAGED, simulated, tmp_path_factory.mktemp("alone") / "run")


@pytest.fixture
def command(simulated, tmp_path):
    return "train", write_config(tmp_path), simulated, "--out", tmp_path / "run"


def assert_same(run, alone):
    assert largest_difference(run, alone) < 1e-5
    for ours, theirs in zip(metrics(run), metrics(alone), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)
    assert load_checkpoint(run)[1].schedule == load_checkpoint(alone)[1].schedule


def test_the_comparison_would_notice_one_sample_less(alone, simulated, tmp_path):
    assert largest_difference(train(STAGED, simulated, tmp_path, ["training.batch_size=3"]), alone) > 1e-3


def test_accumulation_and_recomputation_match_one_pass(alone, simulated, tmp_path):
    assert_same(train(STAGED, simulated, tmp_path, ["training.accumulate=4", "training.recompute=true"]), alone)


def test_two_processes_under_torchrun_match_one(alone, command, tmp_path):
    torchrun, program = (Path(sys.executable).with_name(name) for name in ("torchrun", "tcw"))
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}", "--no-python"]
    arguments = [torchrun, *launch, program, *command, *sets("training.accumulate=2")]
    ended = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | ENVIRONMENT)
    printed = [line for line in ended.stdout.splitlines() if "/" in line]  # torch 2.10's Gloo prints there too
    assert (ended.returncode, printed) == (0, [str(tmp_path / "run")]), ended.stderr
    assert ended.stderr.count("in 2 processes") == ended.stderr.count("Computing the statistics") == 1
    assert_same(tmp_path / "run", alone)


def test_two_processes_that_tcw_starts_match_one(alone, command, tmp_path):
    ended = tcw(*command, *sets("training.devices=2"), env=os.environ | ENVIRONMENT)
    assert (ended.returncode, "in 2 processes" in ended.stderr) == (0, True), ended.stderr
    assert_same(tmp_path / "run", alone)


def test_a_run_moves_between_one_process_ddp_and_fsdp(alone, command, simulated, tmp_path):
    legs = [
        (2, 2, "training.strategy=ddp"),
        (5, 2, "training.strategy=fsdp"),
        (7, 1, "training.strategy=ddp"),
        (11, 2, "training.strategy=fsdp", "training.recompute=true", "training.accumulate=2"),
    ]
    for step, tasks, *settings in legs:
        # Only the last rank is told to stop, and each rank has a node of its own.
        told = {tasks - 1: partial(signal_at_step, step, signal.SIGUSR1)}
        for code, messages in job(*command, *sets(*settings), tasks=tasks, nodes=tasks, trouble=told):
            assert (code, f"Stopped at step {step}, and saved" in messages) == (75, True), messages
    assert_same(train(STAGED, simulated, tmp_path / "run"), alone)


def test_fsdp_clips_by_the_whole_gradient_with_uneven_shards(command, tmp_path):
    settings = sets("training.batch_size=3", "training.max_steps=8")
    succeed(*command[:-1], tmp_path / "alone", *settings, trouble={0: clip_hard})
    succeed(*command, *settings, *sets("training.strategy=fsdp"), tasks=3, trouble=dict.fromkeys(range(3), clip_hard))
    assert min(row["gradient"] for row in metrics(tmp_path / "alone")) > 0.02
    assert_same(tmp_path / "run", tmp_path / "alone")


@pytest.mark.parametrize(("dying", "strategy"), [(0, "ddp"), (1, "fsdp")])
def test_when_a_rank_dies_the_other_ends_by_itself_and_the_run_resumes(alone, command, tmp_path, dying, strategy):
    command = *command, *sets(f"training.strategy={strategy}")
    ended = job(*command, tasks=2, trouble={dying: partial(signal_at_step, 10)})
    code, messages = ended[1 - dying]
    assert (ended[dying][0], code) == (-signal.SIGKILL, 1)
    assert "lost touch with the others" in messages
    assert "Traceback" not in messages
    assert "from step 8." in succeed(*command, tasks=2)[0]
    assert_same(tmp_path / "run", alone)


def test_a_mistake_that_the_first_rank_finds_ends_every_rank(command, tmp_path):
    for code, messages in job(*command, *sets("data.variables=[msl,sst]"), tasks=2):
        assert (code, "sst" in messages, "Traceback" in messages) == (1, True, False)
    assert not (tmp_path / "run").exists()


def test_a_batch_script_without_srun_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert ranks.launcher() is None
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    with pytest.raises(TcwError, match="--ntasks-per-node"):
        ranks.launcher()
