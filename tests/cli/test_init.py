import json
import shutil

import jsonschema
import pytest
import yaml
from tiny import CONFIG

import tcw_plugin
from tcw_plugin.api.bench import bench
from tcw_plugin.api.starter import write_starter


@pytest.fixture(scope="module")
def starter(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("init")
    shutil.copy(simulated, folder / "my data: #1, {a}.grib")
    write_starter([str(folder / "my data: #1, {a}.grib")], folder / "tcw.yaml")
    return folder / "tcw.yaml"


def test_the_written_config_trains_as_it_is(starter, tmp_path):
    run = tcw_plugin.train(starter, out=tmp_path, overrides=["training.max_steps=2", "forecast.steps=6h"])
    card = tcw_plugin.inspect(run)
    assert card["variables"] == {"prognostic": ["10u", "10v", "2t", "msl"]}
    assert (card["timesteps"], card["training_period"]) == (["6h", "12h", "24h"], "2020-01-01T00 to 2020-01-18T18")


def test_the_schema_takes_that_config_and_knows_the_components_options(starter):
    schema, config = json.loads(starter.with_suffix(".schema.json").read_text()), yaml.safe_load(starter.read_text())
    jsonschema.validate(config, schema)
    config["model"]["backbone"]["widht"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config, schema)


def test_bench_runs_the_configs_own_model(run, simulated):
    result = bench(CONFIG, simulated, repeats=2)
    assert (result["parameters"], result["channels"]) == (tcw_plugin.inspect(run)["parameters"], 4)
    assert "9x20" in bench(CONFIG, overrides=["data.variables=[msl]"], shape=(9, 20), repeats=1)["grid"]
