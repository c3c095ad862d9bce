"""earthkit's sources and objects as input, under whichever major version is installed."""

import io

import earthkit.data
import pytest
from data.samples import LATS, LONS, T0, base_of, dataset, grib, hours, message, netcdf, pattern, winds
from earthkit.data import from_object, from_source

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.opening import open_prepared, open_source

IS_OLD = earthkit.data.__version__.startswith("0.")
FIRST, SECOND = message("2t", 280), message("2t", 281, *hours(6))
DATA = dataset("t2m", [280, 281], hours(0, 6), time_name="time")
DATA.time.attrs["standard_name"] = "time"


def contents(given):
    source = open_prepared([given])
    return {name: [base_of(source, time, name) for time in source.times([name]).tolist()] for name in source.variables}


def fields(*arguments, **options):
    data = from_source(*arguments, **options)
    return data if IS_OLD else data.to_fieldlist()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in (("both", FIRST + SECOND), ("1", FIRST), ("2", SECOND), ("uv", winds())):
        grib(tmp_path / f"{name}.grib", content)
    for name, times in (("both", [0, 1]), ("1", [0]), ("2", [1])):
        netcdf(tmp_path / f"{name}.nc", DATA.isel(time=times))
    DATA.to_zarr(tmp_path / "both.zarr", zarr_format=2)


WHOLE = {
    "file": lambda: {"source": "file", "path": "both.grib"},
    "pattern": lambda: {"source": "file-pattern", "pattern": "{n}.grib", "n": [1, 2]},
    "memory": lambda: {"source": "memory", "buf": FIRST + SECOND},
    "stream": lambda: {"source": "stream", "stream": io.BytesIO(FIRST + SECOND)},
    "zarr": lambda: {"source": "zarr", "path": "both.zarr"},
    "grib object": lambda: from_source("file", "both.grib"),
    "grib fields": lambda: from_source("file", "both.grib").to_fieldlist(),
    "netcdf object": lambda: from_source("file", "both.nc"),
    "netcdf fields": lambda: fields("file", "both.nc"),
    "netcdf files": lambda: from_source("file", ["1.nc", "2.nc"]),
    "mixed files": lambda: from_source("file", ["1.grib", "2.nc"]),
    "multi": lambda: from_source("multi", from_source("file", "1.grib"), from_source("memory", SECOND)),
    "dataset object": lambda: from_object(DATA),
}
PARTS = {
    "byte range": lambda: {"source": "file", "path": "both.grib", "parts": (len(FIRST), len(SECOND))},
    "byte range object": lambda: from_source("file", "both.grib", parts=(len(FIRST), len(SECOND))),
    "grib selection": lambda: fields("file", "both.grib")[1:],
    "grib field": lambda: fields("file", "both.grib")[1],
    "netcdf selection": lambda: fields("file", "both.nc")[1:],
}


@pytest.mark.parametrize("form", WHOLE)
def test_any_source_or_object(form):
    assert contents(WHOLE[form]()) == {"2t": [280, 281]}


@pytest.mark.parametrize("form", PARTS)
def test_a_selection_is_not_its_whole_file(form):
    assert contents(PARTS[form]()) == {"2t": [281]}


def test_fields_made_from_arrays():
    values, time = (5 + pattern()).ravel(), T0.isoformat()
    if IS_OLD:
        field = {"param": "u", "units": "m s**-1", "levtype": "pl", "levelist": 500, "valid_datetime": time}
        field |= {"distinctLatitudes": LATS, "distinctLongitudes": LONS}
    else:
        field = {
            "parameter": {"variable": "u", "units": "m s**-1"},
            "vertical": {"level": 500, "level_type": "pressure"},
            "time": {"valid_datetime": time},
            "geography": {"distinct_latitudes": LATS, "distinct_longitudes": LONS},
        }
    assert contents({"source": "list-of-dicts", "list_of_dicts": [field | {"values": values}]}) == {"u_500": [5]}


def test_changed_values_are_used():
    field = fields("file", "1.grib")[0]
    changed = (field.clone if IS_OLD else field.set)(values=field.values + 1)
    assert contents(earthkit.data.FieldList.from_fields([changed])) == contents(changed) == {"2t": [281]}


def test_a_changed_file_does_not_come_from_the_cache(tmp_path):
    request = {"source": "file", "path": "1.grib"}
    assert contents(request) == {"2t": [280]}
    grib(tmp_path / "1.grib", message("2t", 290))
    assert contents(request) == {"2t": [290]}


def test_the_second_field_of_a_message_is_read_though_earthkit_loses_it():
    assert len(fields("file", "uv.grib")) == 1
    for given in (from_source("file", "uv.grib"), from_source("file", ["uv.grib", "1.grib"])):
        assert contents(given).items() >= {"u_500": [10], "v_500": [-20]}.items()


def test_a_cut_off_message_is_refused(tmp_path):
    grib(tmp_path / "cut.grib", FIRST, SECOND[:-30])
    for given in (from_source("file", "cut.grib"), from_source("file", ["uv.grib", "cut.grib"])):
        with pytest.raises(TcwError, match=r"cut off|could not read the field list"):
            open_source([given])
    cut = FIRST + SECOND[:-30]
    for request in ({"source": "memory", "buf": cut}, {"source": "stream", "stream": io.BytesIO(cut)}):
        with pytest.raises(TcwError, match=r"could not read the \w+ request"):
            open_source([request])


def test_netcdf_fields_never_lose_their_times_in_silence(tmp_path):
    netcdf(tmp_path / "cds.nc", dataset("t2m", [280, 281, 282], hours(0, 6, 12)))
    assert contents(fields("file", "cds.nc")) == {"2t": [280, 281, 282]}
    try:
        assert contents(fields("file", "cds.nc")[1:]) == {"2t": [281, 282]}
    except TcwError as error:
        assert "no time" in str(error)


def test_an_empty_selection_is_refused():
    with pytest.raises(TcwError, match="gave no GRIB or NetCDF data"):
        open_source([fields("file", "1.grib")[1:]])
