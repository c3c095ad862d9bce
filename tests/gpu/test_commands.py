"""tcw's commands on the pretend GPU."""

import json
import signal
from functools import partial

import eccodes
import numpy as np
import pytest
import torch
from training.jobs import STAGED, metrics, sets, signal_at_step, write_config

import tcw_plugin

STOPPED = 1  # the exit status of a run that a signal has stopped
EAGER = sets("training.compile=false")
# A step or more of each stage. Every operation passes through Python, so steps are slow.
SHORT = STAGED | {"training": STAGED["training"] | {"max_steps": 4, "validations": 1}}


@pytest.fixture(scope="module")
def training(simulated, tmp_path_factory):
    """A command that lacks only its run folder."""
    return "train", write_config(tmp_path_factory.mktemp("config"), SHORT), simulated, *EAGER, "--out"


@pytest.fixture(scope="module")
def trained(gpu, training, tmp_path_factory):
    """The folder and the outcome of an unbroken run, whose model takes noise."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    return folder, gpu.tcw(*training, folder)


def fields(path):
    """A GRIB file's values by variable, level, lead and member."""
    found = {}
    with path.open("rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            keys = ("shortName", "level", "endStep", "number")
            key = tuple(eccodes.codes_is_defined(message, k) and eccodes.codes_get(message, k) for k in keys)
            found[key] = eccodes.codes_get_values(message)
            eccodes.codes_release(message)
    return found


def test_training_goes_through_every_stage_in_bf16(trained):
    folder, outcome = trained
    losses = [row["loss"] for row in metrics(folder) if "loss" in row]
    assert len(losses) == 4
    assert np.isfinite(losses).all()
    assert tcw_plugin.load(folder).card.stochastic
    assert torch.bfloat16 in outcome.matmul_dtypes
    assert outcome.peak_memory > 0
    assert not outcome.early_frees


def test_a_stopped_run_resumes_to_the_same_bits(gpu, training, trained, tmp_path):
    unbroken, broken = trained[0], tmp_path / "run"
    stopped = gpu.tcw(*training, broken, trouble=partial(signal_at_step, 2, signal.SIGTERM), status=STOPPED)
    assert "Stopped at step 2, and saved" in stopped.messages
    assert "from step 2." in gpu.tcw(*training, broken).messages
    assert (broken / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
    assert metrics(broken) == metrics(unbroken)


def test_a_forecast_is_close_to_the_cpus(gpu, run, simulated, tmp_path):
    outcome = gpu.tcw("forecast", run, simulated, "--lead", "24h", "--out", tmp_path / "gpu.grib")
    assert torch.bfloat16 in outcome.matmul_dtypes
    assert not outcome.early_frees
    tcw_plugin.load(run, "cpu").stream(simulated, "24h").write(tmp_path / "cpu.grib")
    ours, theirs = fields(tmp_path / "gpu.grib"), fields(tmp_path / "cpu.grib")
    assert ours.keys() == theirs.keys()
    for key, values in theirs.items():
        # Measured against what the model has changed, which is little beside the field itself.
        change = np.abs(values - theirs[(*key[:2], 0, key[3])]).max()
        np.testing.assert_allclose(ours[key], values, rtol=0, atol=0.05 * change, err_msg=str(key))


def test_the_members_of_an_ensemble_differ(gpu, trained, simulated, tmp_path):
    outcome = gpu.tcw("forecast", trained[0], simulated, "--lead", "12h", "--members", 3, "--out", tmp_path / "e.grib")
    assert not outcome.early_frees
    members = [values for key, values in fields(tmp_path / "e.grib").items() if (key[0], key[2]) == ("2t", 12)]
    assert np.isfinite(members).all()
    assert len(np.unique(members, axis=0)) == 3


def test_an_ensemble_is_scored_as_on_the_cpu(gpu, trained, simulated, tmp_path):
    options = "--members", 3, "--leads", "6h,12h", "--max-starts", 3
    outcome = gpu.tcw("evaluate", trained[0], simulated, *options, "--out", tmp_path / "gpu")
    assert torch.bfloat16 in outcome.matmul_dtypes
    assert not outcome.early_frees
    ours = json.loads((tmp_path / "gpu/scores.json").read_text())
    theirs = tcw_plugin.evaluate(trained[0], simulated, members=3, leads="6h,12h", max_starts=3)
    for score in ("rmse", "crps", "spread"):
        found, expected = ([row[score]["model"] for row in result["scores"]] for result in (ours, theirs))
        np.testing.assert_allclose(found, expected, rtol=0.02, err_msg=score)
