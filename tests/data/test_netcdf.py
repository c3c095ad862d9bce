"""NetCDF files that xarray, tcw's threads and tcw's writer use in one process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import psutil
import pytest
import xarray as xr
from data.samples import T0, base_of, dataset, hours, netcdf

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.opening import open_source
from tcw_plugin.readers.scan import scan


def in_a_new_process(script, *arguments):
    command = [sys.executable, "-X", "faulthandler", "-c", script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_a_file_with_strings_that_is_open_in_xarray(tmp_path):
    data = dataset("t2m", [280, 281], hours(0, 6)).assign_coords(expver=("valid_time", ["0001", "0001"]))
    script = """
import sys, xarray, tcw_plugin
held = xarray.open_dataset(sys.argv[1])
for _ in range(5):
    tcw_plugin.inspect(sys.argv[1])
    tcw_plugin.inspect(held)
assert held.load().expver.values.tolist() == ["0001", "0001"]
xarray.open_dataset(sys.argv[1]).load()
"""
    in_a_new_process(script, netcdf(tmp_path / "a.nc", data))


def test_forecasts_from_and_to_files_that_are_open_in_xarray(tmp_path, run, simulated):
    script = """
import sys, xarray, tcw_plugin
from tcw_plugin.writers.options import OutputOptions
run, simulated, folder = sys.argv[1:]
state = tcw_plugin.load(run).forecast(simulated, "12h")
state.assign_coords(expver=("lead", ["0001"] * state.sizes["lead"])).to_netcdf(f"{folder}/in.nc")
held = [xarray.open_dataset(f"{folder}/in.nc")]
for _ in range(3):
    tcw_plugin.load(run).stream(f"{folder}/in.nc", "12h").write(f"{folder}/out.nc", OutputOptions(overwrite=True))
    held.append(xarray.open_dataset(f"{folder}/out.nc"))
for each in held:
    each.load()
"""
    in_a_new_process(script, run, simulated, tmp_path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_64BIT"])
def test_no_file_stays_open_after_threads_have_read_it(tmp_path, form):
    paths = [netcdf(tmp_path / f"{n}.nc", dataset("t2m", [250 + n], hours(n)), format=form) for n in range(20)]
    source = open_source(paths)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda time: base_of(source, time, "2t"), hours(*range(20)))) == list(range(250, 270))
    process = psutil.Process()
    held = process.open_files() + (process.memory_maps() if psutil.LINUX else [])
    assert not [file.path for file in held if str(tmp_path) in file.path]


@pytest.mark.parametrize(
    ("units", "counts"),
    [
        ("months since 2020-01-01", [0, 1]),
        ("hours since 2020-01-01 6 o'clock", [0, 1]),
        ("hours since 2020-01-01", [0, 9.96921e36]),
        ("hours since 2020-01-01", [0, float("nan")]),
    ],
)
def test_times_that_cannot_be_read_spoil_only_their_own_arrays(tmp_path, units, counts):
    bad = dataset("d2m", [270, 271], hours(0, 6), time_name="time")
    bad = bad.assign_coords(time=("time", counts, {"units": units}))
    path = netcdf(tmp_path / "a.nc", xr.merge([dataset("t2m", [280], [T0]), bad]))
    good, refused = scan([path])
    assert good.times.tolist() == [T0] and "not dates" in refused.reason
    with pytest.raises(TcwError, match="not dates"):
        open_source([bad])


def with_raw_values(path, dtype, values, attributes):
    """A file whose first points are stored as given."""
    netcdf(path, dataset("other", [0], [T0]), format="NETCDF3_CLASSIC")
    with netCDF4.Dataset(path, "a") as file:
        array = file.createVariable("t2m", dtype, file["other"].dimensions)
        array[:] = np.resize(np.array(values, dtype), array.shape)
        array.setncatts({"units": "K", **attributes})
    return path


@pytest.mark.parametrize(
    ("dtype", "stored", "attributes", "expected"),
    [
        ("f4", [280, -999.9], {"missing_value": -999.9}, [280, np.nan]),
        ("f4", [280, -9999], {"missing_value": "-9999"}, [280, np.nan]),
        ("f4", [280, 281], {"missing_value": "none"}, [280, 281]),
        ("i2", [280, 281], {"missing_value": 280.5}, [280, 281]),
        ("i2", [-9536, -1], {"missing_value": np.int16(-1), "_Unsigned": "true", "scale_factor": 0.005}, [280, np.nan]),
        ("f4", [280, 281], {"coordinates": np.int32(3), "dtype": "bool"}, [280, 281]),
    ],
)
def test_attributes_of_an_unexpected_type(tmp_path, dtype, stored, attributes, expected):
    source = open_source([with_raw_values(tmp_path / "a.nc", dtype, stored, attributes)])
    assert source.read(T0, ["2t"])[0, :2] == pytest.approx(expected, nan_ok=True)


def test_a_marker_of_another_type_in_zarr(tmp_path):
    data = dataset("t2m", [280], [T0], missing_value=-999.9).astype("f4")
    data.t2m[0, 0, :2] = [280, -999.9]
    data.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    assert open_source([tmp_path / "a.zarr"]).read(T0, ["2t"])[0, :2] == pytest.approx([280, np.nan], nan_ok=True)


def test_a_scalar_with_the_name_of_a_dimension(tmp_path):
    with netCDF4.Dataset(path := netcdf(tmp_path / "a.nc", dataset("t2m", [280], [T0])), "a") as file:
        file.createDimension("level", 2)
        file.createVariable("level", "f4", ())
        file.createVariable("other", "f4", ("level",))
    assert base_of(open_source([path]), T0, "2t") == 280
