"""Stores to and from anemoi-datasets. `$TCW_ANEMOI_DATASETS_PYTHON` names the Python that has it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from data.samples import HOUR, T0, base_of, dataset, flat, grib, hours, message, pattern

from tcw_plugin.api.data import prepare
from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.opening import open_prepared
from tcw_plugin.readers.scan import scan
from tcw_plugin.readers.series import Series

PYTHON = os.environ.get("TCW_ANEMOI_DATASETS_PYTHON", "")

OPEN = """
import json, sys
from anemoi.datasets import open_dataset
store = open_dataset(sys.argv[1])
part = open_dataset(sys.argv[1], select=["2t"], start="2020-01-01T18:00:00")
print(json.dumps({
    "variables": store.variables, "missing": sorted(store.missing), "frequency": str(store.frequency),
    "shape": store.field_shape, "constant": store.constant_fields, "mean": store.statistics["mean"][0],
    "rain": str(store.typed_variables["tp"].period), "last": part[0][0, 0].tolist(),
    "described": store.metadata()["variables"],
}))
"""


@pytest.fixture
def anemoi_datasets():
    if not PYTHON:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("TCW_ANEMOI_DATASETS_PYTHON is not set")


@pytest.mark.usefixtures("anemoi_datasets")
def test_anemoi_opens_what_prepare_writes(tmp_path):
    times = hours(0, 6, 18)
    data = dataset("t2m", [280, 281, 285], times).merge(dataset("tp_6h", [1, 2, 3], times, "m"))
    data["lsm"] = dataset("lsm", [0], [T0], "1").lsm.isel(valid_time=0, drop=True)
    result = json.loads(subprocess.check_output([PYTHON, "-c", OPEN, prepare(data, tmp_path / "x.zarr")]))
    np.testing.assert_allclose(result.pop("last"), 285 + pattern().ravel(), rtol=1e-6)
    names = ["2t", "lsm", "tp"]
    assert result == {
        **{"variables": names, "described": names, "missing": [2], "frequency": "6:00:00", "rain": "6:00:00"},
        **{"shape": [7, 12], "constant": ["lsm"], "mean": pytest.approx(282)},
    }


@pytest.mark.usefixtures("anemoi_datasets")
def test_reads_what_anemoi_creates(tmp_path):
    messages = []
    for hour, time in zip((0, 6, 18), hours(0, 6, 18), strict=True):
        keys = {"time": time, "edition": 1, "lats": np.linspace(-90, 90, 7), "lons": np.arange(-180.0, 180, 30)}
        rain = keys | {"time": time - 6 * HOUR, "timeRangeIndicator": 4, "P1": 0, "P2": 6}
        messages += [message("t", 250 + hour, level=500, **keys), message("z", 9, **keys)]
        messages.append(message("tp", flat(hour / 1000), **rain))
    fields = {"grib": {"path": str(grib(tmp_path / "a.grib", *messages))}}
    forcings = {"forcings": {"template": "${input.join.0.grib}", "param": ["cos_latitude", "insolation"]}}
    dates = {"start": "2020-01-01 00:00:00", "end": "2020-01-01 18:00:00", "frequency": "6h"}
    recipe = {"dates": dates | {"missing": ["2020-01-01 12:00:00"]}, "input": {"join": [fields, forcings]}}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    command = [Path(PYTHON).with_name("anemoi-datasets"), "create", "recipe.yaml", "x.zarr"]
    subprocess.run(command, cwd=tmp_path, check=True)
    source = open_prepared([tmp_path / "x.zarr"])
    assert (sorted(source.variables), source.statics) == (["t_500", "tp", "z"], {"z"})
    assert source.times(["t_500", "tp"]).tolist() == hours(0, 6, 18)
    assert base_of(source, *hours(18), "t_500") == 268
    assert source.read(*hours(18), ["tp"]) == pytest.approx(0.018)


def test_a_foreign_store_with_missing_dates_and_hourly_rain(tmp_path):
    path = prepare(dataset("t2m", [280, 281, 282], hours(0, 6, 12)), tmp_path / "x.zarr")
    store = zarr.open_group(path)
    del store.attrs["tcw"]
    store.attrs.update({"missing_dates": ["2020-01-01T06:00:00"], "variables_metadata": {}})
    assert open_prepared([path]).times(["2t"]).tolist() == hours(0, 12)
    store.attrs.update(
        {"variables": ["tp"], "variables_metadata": {"tp": {"process": "accumulation", "period": [5, 6]}}}
    )
    with pytest.raises(TcwError, match="covers 1h at a time"):
        open_prepared([path])


@pytest.mark.parametrize(
    ("label", "mars", "expected"),
    [
        ("2t_2", {"levtype": "sfc", "param": "2t"}, ("2t", None)),
        ("t_2", {"levtype": "sfc", "param": "t"}, ("2t", None)),
        ("z_0", {"levtype": "sfc", "param": "z"}, ("z", None)),
        ("sot_1", {"levtype": "sol", "param": "sot"}, ("sot_1", None)),
        ("t_850", {"levtype": "sfc", "param": "t_850"}, ("t_850", 850)),
        ("u_200", {"levtype": "hl", "param": "u"}, None),
    ],
)
def test_a_foreign_store_s_levels_are_not_all_pressures(tmp_path, label, mars, expected):
    path = prepare(dataset("t2m", [280], [T0]), tmp_path / "x.zarr")
    zarr.open_group(path).attrs.update({"variables": [label], "variables_metadata": {label: {"mars": mars}}})
    (found,) = scan([path])
    assert ((found.variable.name, found.variable.level) if isinstance(found, Series) else None) == expected
