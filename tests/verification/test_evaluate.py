"""Runs, end to end."""

import json
import shutil
from datetime import timedelta

import numpy as np
import pytest
import scores as reference
import xarray as xr
from tiny import CONFIG, tcw

from tcw_plugin import TcwError, evaluate, load, train
from tcw_plugin.data.opening import open_source
from tcw_plugin.demo.writing import write_simulation


def row_of(entry, variable="2t", lead="24h"):
    return next(row for row in entry["scores"] if (row["variable"], row["lead"]) == (variable, lead))


def values_of(entry, *keys):
    return np.array([[list(row[key].values()) for key in keys] for row in entry["scores"]], float)


@pytest.fixture(scope="module")
def starts(run):
    """All that have a previous state and a truth at 24 h within the validation period."""
    first, last = load(run).metadata.provenance.validation_period
    return [first + timedelta(hours=6 * n) for n in range(1, (last - first) // timedelta(hours=6) - 3)]


def test_an_ensembles_scores_are_those_of_the_forecast_that_a_user_gets(run, simulated, starts):
    forecast = load(run).stream(simulated, "24h", date=starts, every="24h", members=3, seed=5)
    row = [each.name for each in forecast.spec.variables].index("2t")
    members = [frame.values[:, row] for frame in forecast.frames if frame.lead]
    source = open_source([simulated])
    truth = [source.read(start + timedelta(days=1), ["2t"])[0] for start in starts]
    members, truth = xr.DataArray(np.double(members), dims=list("smp")), xr.DataArray(np.double(truth), dims=list("sp"))
    weights = xr.DataArray(source.grid.area_weights, dims="p")

    result = evaluate(run, simulated, start=starts[0], leads="24h", members=3, seed=5)
    found = row_of(result)
    assert found["starts"] == len(starts) == 3
    crps = reference.probability.crps_for_ensemble(members, truth, "m", method="fair", weights=weights)
    rmse = reference.continuous.rmse(members.mean("m"), truth, weights=weights)
    assert [found["crps"]["model"], found["rmse"]["model"]] == pytest.approx([float(crps), float(rmse)], rel=1e-6)
    assert result["simulated"] and "spectra" not in result


def test_the_validation_periods_first_start_has_its_previous_state_as_any_forecast_has(run, simulated):
    by_default = evaluate(run, simulated, leads="6h")
    named = evaluate(run, simulated, leads="6h", start=by_default["first_start"])
    assert by_default["scores"] == named["scores"]


def test_starts_without_a_previous_state_are_counted(run, simulated):
    options = {"end": "2020-01-01", "leads": "6h", "allow_training_period": True}
    assert "from one state alone at 1 of 4 starts" in " ".join(evaluate(run, simulated, **options)["notes"])


def test_a_written_forecast_scores_like_its_run_on_the_starts_that_they_share(run, simulated, starts, tmp_path):
    (file,) = load(run).stream(simulated, "24h", date=starts[:2], every="12h").write(tmp_path / "forecast.grib")
    result = evaluate(run, simulated, compare=file)
    assert (result["starts"], {row["lead"] for row in result["scores"]}) == (2, {"12h", "24h"})
    alone = evaluate(file, simulated, climatology="/".join(map(str, load(run).metadata.provenance.training_period)))
    for other in (*result["compared"], alone):
        other["scores"].sort(key=lambda row: [each["variable"] for each in result["scores"]].index(row["variable"]))
        np.testing.assert_allclose(values_of(other, "rmse", "acc"), values_of(result, "rmse", "acc"), 1e-3, 1e-4)


def test_a_run_on_another_grid_with_fewer_variables_is_compared_on_the_firsts_terms(run, simulated, tmp_path):
    coarse = train(CONFIG, simulated, tmp_path / "run", ["data.grid=30", "data.variables=[2t]"])
    result = evaluate(coarse, simulated, compare=[run], leads="24h")
    (other,) = result["compared"]
    assert len({result["name"], other["name"]}) == 2 and "7x12" in result["grid"]
    ours, theirs = row_of(result)["rmse"], row_of(other)["rmse"]
    assert (ours["persistence"], ours["climatology"]) == (theirs["persistence"], theirs["climatology"])
    assert row_of(other)["change"]["rmse"]["value"] == pytest.approx(theirs["model"] / ours["model"] - 1)
    assert any("regridded" in note for note in result["notes"])
    assert [
        row["variable"] for row in evaluate(run, simulated, compare=[coarse], leads="6h")["compared"][0]["scores"]
    ] == ["2t"]


def test_the_training_period_is_scored_only_on_request_and_then_says_so(run, simulated):
    period = {"start": "2020-01-10", "end": "2020-01-10", "leads": "6h"}
    with pytest.raises(TcwError, match=r"training period of run .*allow_training_period"):
        evaluate(run, simulated, **period)
    result = evaluate(run, simulated, **period, allow_training_period=True)
    assert row_of(result, lead="6h")["starts"] == 4
    assert "not forecast skill" in result["notes"][0]


def test_forecasts_that_run_into_the_training_period_are_not_scored(simulated, tmp_path):
    periods = ["data.train=[2020-01-05, 2020-01-16]", "data.validation=[2020-01-17, 2020-01-20]"]
    late = train(CONFIG, simulated, tmp_path / "run", periods)
    result = evaluate(late, simulated, end="2020-01-04", leads="6h,24h")
    assert [row_of(result, lead=lead)["starts"] for lead in ("6h", "24h")] == [15, 12]


def test_a_bare_checkpoint_needs_its_training_data_for_the_climatology(run, simulated, tmp_path):
    bare = shutil.copy(run / "model.safetensors", tmp_path / "bare.safetensors")
    assert evaluate(bare, simulated, leads="6h")["scores"] == evaluate(run, simulated, leads="6h")["scores"]
    with pytest.raises(TcwError, match="climatology of the training period"):
        evaluate(bare, write_simulation(tmp_path / "short.grib", 2, spacing=15), allow_training_period=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leads": "6h,30d"}, "scored against at 720h"),
        ({"leads": "5h"}, "5h"),
        ({"start": "2031"}, "No start from 2031"),
        ({"max_starts": 0}, "1 or more"),
        ({"compare": "absent"}, "absent does not exist"),
        ({"climatology": "1991"}, "START/END"),
        ({"climatology": "1991/2000"}, "under a week"),
        ({"climatology": "2020/2020"}, "would hold the weather that is scored"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(run, simulated, tmp_path, options, message):
    with pytest.raises(TcwError, match=message):
        evaluate(run, simulated, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_earlier_work_is_kept(run, simulated, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out, message in ((tmp_path, "already exists"), (tmp_path / "report.html", "not a writable folder")):
        with pytest.raises(TcwError, match=message):
            evaluate(run, simulated, out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_prints_what_it_writes(run, simulated, tmp_path):
    done = tcw("evaluate", run, simulated, "--out", tmp_path, "--leads", "24h", "--members", 2, "--compare", run)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "scores.json").read_text())
    assert (result["members"], result["compared"][0]["members"]) == (2, None)
    assert f" {row_of(result)['crps']['model']:.4g} " in done.stdout and "(simulated data)" in done.stdout
    page = (tmp_path / "report.html").read_text()
    for words in ("<h1>Simulated data", "Rank histogram at 24h", "CRPS of run (2) against run", "data:image/webp"):
        assert words in page
    assert result["conditioning"]["verdict"] in page
