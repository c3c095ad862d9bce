import copy
import json
import shutil
import signal
from functools import partial

import pytest
from filelock import FileLock
from tiny import CONFIG
from training.jobs import (
    STAGED,
    job,
    kill_while_writing,
    metrics,
    record,
    signal_at_step,
    signal_in,
    succeed,
    write_config,
)

from tcw_plugin import TcwError, train
from tcw_plugin.demo.writing import write_simulation
from tcw_plugin.training.run_folder import RunFolder

# With dropout and random symmetries, which draw from torch's own generator.
RANDOM = copy.deepcopy(STAGED)
RANDOM["model"]["backbone"]["drop_path"] = 0.2
RANDOM["model"]["symmetries"] = True

FINISHED = {
    ".lock",
    "climatology.safetensors",
    "config.yaml",
    "curves.png",
    "metrics.csv",
    "model.safetensors",
    "run.json",
}


def contents(run):
    return {path.name: path.read_bytes() for path in run.iterdir()}


def test_a_run_killed_at_every_kind_of_moment_ends_with_the_same_bits(simulated, tmp_path):
    command = "train", write_config(tmp_path, RANDOM), simulated, "--out"
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    succeed(*command, unbroken)
    kills = [
        (partial(kill_while_writing, "run.json"), None),
        (partial(kill_while_writing, "statistics.safetensors"), None),
        (partial(kill_while_writing, "resume.safetensors"), None),
        (partial(kill_while_writing, "model.safetensors"), None),
        (partial(signal_at_step, 10), 4),
        (partial(kill_while_writing, "resume.safetensors"), 8),
        (partial(kill_while_writing, "resume.safetensors", whole=True), 8),
        (partial(kill_while_writing, "model.safetensors", skip=1), 12),  # with its fitted schedule
        (partial(kill_while_writing, "run.json", skip=1), 12),
        (partial(kill_while_writing, "run.json", skip=1, whole=True), 12),
    ]
    for kill, resumed_from in kills:
        ((code, messages),) = job(*command, broken, trouble={0: kill})
        assert code == -signal.SIGKILL, messages
        assert (f"from step {resumed_from}." in messages) if resumed_from else ("Resuming" not in messages)
        assert not (resumed_from and "Computing the statistics" in messages)

    ((code, messages),) = job(*command, broken)
    assert (code, "holds a finished run" in messages) == (1, True)
    assert (broken / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
    assert metrics(broken) == metrics(unbroken)
    assert contents(broken).keys() == contents(unbroken).keys() == FINISHED


def test_sigusr1_at_any_stage_stops_with_75_and_the_run_ends_with_the_same_bits(simulated, tmp_path):
    fresh = shutil.copy(simulated, tmp_path / "not yet in the cache.grib")
    command = "train", write_config(tmp_path), fresh, "--out"
    stages = (
        "api.training.read_config",
        "data.store.writing.read_into",
        "api.training.plan_training",
        "data.climatology.HarmonicFit.add",
        "training.preparation.compute_statistics",
        "training.validation.Validator.check",
        "training.validation.Validator.score",
        "training.state.write_archive",
        "training.defaults.fit_schedule",
        "training.defaults.Defaults._noise_scale",
    )
    told = []
    for stage in stages:
        ((code, messages),) = job(*command, tmp_path / "run", trouble={0: partial(signal_in, f"tcw_plugin.{stage}")})
        assert (code, "Run the same command to go on" in messages, "Traceback" in messages) == (75, True, False), stage
        told.append(messages)
    assert "Resuming the climatology after 64 dates" in told[4]
    assert "Computing the statistics" not in told[6]
    succeed(
        *command, tmp_path / "run", trouble={0: partial(signal_in, "tcw_plugin.training.run_folder.RunFolder.finish")}
    )
    succeed(*command, tmp_path / "unbroken")
    assert contents(tmp_path / "run").keys() == FINISHED
    assert contents(tmp_path / "run")["model.safetensors"] == contents(tmp_path / "unbroken")["model.safetensors"]


def stop(monkeypatch, step, number, *arguments):
    with monkeypatch.context() as patch:
        signal_at_step(step, number, patch.setattr)
        with pytest.raises(TcwError, match=f"Stopped at step {step}, and saved"):
            train(*arguments)


def test_each_signal_saves_the_very_step_and_stops(simulated, tmp_path, monkeypatch):
    unbroken, run = train(RANDOM, simulated, tmp_path / "unbroken"), tmp_path / "run"
    handler = signal.getsignal(signal.SIGINT)
    # At step 4 a validation is due, which a stop puts off.
    for step, number in ((1, signal.SIGTERM), (4, signal.SIGUSR1), (12, signal.SIGINT)):
        stop(monkeypatch, step, number, RANDOM, simulated, run)
        assert metrics(run)[-1]["step"] == step
        assert "acc" not in metrics(run)[-1]
    train(RANDOM, simulated, run)
    assert (run / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
    assert metrics(run) == metrics(unbroken)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.fixture(scope="module")
def _stopped(simulated, tmp_path_factory):
    run = tmp_path_factory.mktemp("stopped") / "run"
    stop(pytest.MonkeyPatch(), 4, signal.SIGTERM, CONFIG, simulated, run, ["training.validations=2"])
    return run


@pytest.fixture
def resume(_stopped, simulated, tmp_path):
    """Resumes a copy of a run that was stopped at step 4 of 6."""
    run = shutil.copytree(_stopped, tmp_path / "run")
    return lambda *settings, data=simulated: train(CONFIG, data, run, ["training.validations=2", *settings])


def test_a_changed_config_or_changed_data_is_refused_with_the_difference(resume, tmp_path):
    before = contents(tmp_path / "run")
    with pytest.raises(TcwError, match=r"model.backbone.depth was 1 and is now 2, training.seed was 0 and is now 3\."):
        resume("training.seed=3", "model.backbone.depth=2")
    with pytest.raises(TcwError, match=r"differs from this one: data.values was \w+ and is now \w+\. Undo"):
        resume(data=write_simulation(tmp_path / "other.grib", 20, spacing=15, seed=1))
    assert contents(tmp_path / "run") == before


def test_a_run_resumes_after_an_upgrade_has_added_a_key(resume, tmp_path):
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    del record["config"]["model"]["embedding"]["whiten"]
    (tmp_path / "run" / "run.json").write_text(json.dumps(record))
    with pytest.raises(TcwError, match="whiten was False and is now True"):
        resume("model.embedding.whiten=true")
    assert metrics(resume())[-1]["step"] == 6


def test_where_and_how_a_run_is_computed_may_change(resume, simulated, tmp_path):
    moved = shutil.copy(simulated, tmp_path / "moved.grib")
    run = resume("training.accumulate=2", "training.recompute=true", "training.save_every=1h", data=moved)
    assert [row["step"] for row in metrics(run)] == [1, 2, 3, 4, 5, 6]
    assert record(run)["finished"]


def test_two_processes_cannot_share_a_folder(resume, tmp_path):
    before = contents(tmp_path / "run")
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(TcwError, match="Another process is training in"):
        resume()
    assert contents(tmp_path / "run").items() >= before.items() - {(".lock", b"")}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("resume.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-9]), "is cut off"),
        ("resume.safetensors", lambda path: path.unlink(), "has a checkpoint, but no resume.safetensors"),
        ("run.json", lambda path: path.write_text("[]"), "run.json is damaged"),
        ("run.json", lambda path: path.unlink(), "is not a tcw run"),
    ],
)
def test_a_damaged_run_is_refused_and_keeps_its_checkpoint(resume, tmp_path, name, damage, message):
    checkpoint = (tmp_path / "run" / "model.safetensors").read_bytes()
    damage(tmp_path / "run" / name)
    with pytest.raises(TcwError, match=message):
        resume()
    assert (tmp_path / "run" / "model.safetensors").read_bytes() == checkpoint


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("training.accumulate=3", r"batch_size \(4\) must be a multiple of the 1 process"),
        ("data.variables=[msl,sst]", "sst"),
        ("training.variable_weights={sst: 1}", "which is no output"),
    ],
)
def test_a_failed_start_leaves_no_folder(simulated, tmp_path, setting, message):
    with pytest.raises(TcwError, match=message):
        train(CONFIG, simulated, tmp_path / "runs" / "new", [setting])
    assert not list(tmp_path.iterdir())


def test_a_failure_just_after_the_end_is_not_taken_for_a_failed_start(simulated, tmp_path, monkeypatch):
    finish = RunFolder.finish
    monkeypatch.setattr(RunFolder, "finish", lambda *given: finish(*given) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(CONFIG, simulated, tmp_path)
    assert contents(tmp_path).keys() == FINISHED


def test_statistics_that_took_long_outlive_a_failed_start(simulated, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tcw_plugin.training.run_folder._WORTH_KEEPING", 0)
    caplog.set_level("INFO", "tcw")
    monkeypatch.setattr("tcw_plugin.training.first_model.calibrate", lambda *_: 1 / 0)
    for changes in ([], ["model.backbone.depth=2"], ["training.timesteps=[6h]"]):
        with pytest.raises(ZeroDivisionError):
            train(CONFIG, simulated, tmp_path, changes)
    assert caplog.text.count("Computing the statistics") == 2  # they depend on the steps, and not on the model
