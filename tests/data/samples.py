"""Small GRIB and NetCDF files with known values, made with ecCodes and xarray alone."""

from datetime import datetime, timedelta

import eccodes
import numpy as np
import xarray as xr

HOUR = timedelta(hours=1)
T0 = datetime(2020, 1, 1)
LATS, LONS = np.linspace(90, -90, 7), np.arange(0.0, 360, 30)


def hours(*offsets):
    return [T0 + offset * HOUR for offset in offsets]


def pattern(lats=LATS, lons=LONS):
    """Between -1 and 1, and changed by any flip, shift or transposition."""
    lat, lon = np.meshgrid(np.deg2rad(lats), np.deg2rad(lons), indexing="ij")
    return 0.5 * np.sin(lat) + 0.3 * np.sin(lon + 0.4) + 0.2 * np.cos(2 * lon + lat)


def message(name, values, time=T0, *, level=None, lats=LATS, lons=LONS, edition=2, lon_first=False, **keys):
    """One GRIB message. `values` are (lat, lon), or a number to which `pattern` is added."""
    values = values + pattern(lats, lons) if np.isscalar(values) else np.array(values, float)
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_{'pl' if level else 'sfc'}_grib{edition}")
    wrap = (lambda lon: lon % 360) if edition == 2 else float
    header = {
        "Ni": len(lons),
        "Nj": len(lats),
        "jScansPositively": int(lats[1] > lats[0]),
        "jPointsAreConsecutive": int(lon_first),
        "latitudeOfFirstGridPointInDegrees": float(lats[0]),
        "latitudeOfLastGridPointInDegrees": float(lats[-1]),
        "longitudeOfFirstGridPointInDegrees": wrap(float(lons[0])),
        "longitudeOfLastGridPointInDegrees": wrap(float(lons[-1])),
        "iDirectionIncrementInDegrees": float(lons[1] - lons[0]),
        "jDirectionIncrementInDegrees": abs(float(lats[1] - lats[0])),
        "dataDate": int(f"{time:%Y%m%d}"),
        "dataTime": int(f"{time:%H%M}"),
        "shortName": name,
        **({"level": level} if level else {}),
        "bitsPerValue": 16,
        **keys,
    }
    for key, value in header.items():
        eccodes.codes_set(handle, key, value)
    if np.isnan(values).any():
        eccodes.codes_set(handle, "missingValue", 1e20)
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(values.T if lon_first else values, nan=1e20).ravel())
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return encoded


def winds():
    """u and v in one message, as NCEP writes them."""
    u, v = message("u", 10, level=500), message("v", -20, level=500)
    handle = eccodes.codes_new_from_message(v)
    body = u[16:-4] + v[eccodes.codes_get(handle, "offsetSection4") :]
    eccodes.codes_release(handle)
    return u[:8] + (16 + len(body)).to_bytes(8) + body


def grib(path, *messages):
    path.write_bytes(b"".join(messages))
    return path


def flat(value):
    return np.full((len(LATS), len(LONS)), float(value))


def dataset(name, bases, times, units="K", *, lats=LATS, lons=LONS, time_name="valid_time", **attributes):
    """One variable, whose field at each time is that time's base plus `pattern`."""
    values = np.asarray(bases, float)[:, None, None] + pattern(lats, lons)
    dims = (time_name, "latitude", "longitude")
    coordinates = dict(zip(dims, (np.array(times, "datetime64[ns]"), lats, lons), strict=True))
    attributes |= {"units": units} if units else {}
    return xr.Dataset({name: (dims, values, attributes)}, coordinates)


def netcdf(path, data, **options):
    data.to_netcdf(path, **options)
    return path


def int16(array):
    """The packing of the old Climate Data Store, which differs from file to file."""
    low, high = float(array.min()), float(array.max())
    scale = (high - low) / 65000
    return {"dtype": "int16", "scale_factor": scale, "add_offset": (low + high) / 2, "_FillValue": -32767}


def base_of(source, time, name):
    """The number to which `pattern` was added, after checking that the pattern came back in place."""
    offsets = source.read(time, [name])[0] - pattern().ravel()
    assert np.ptp(offsets) < 0.02
    return round(float(offsets.mean()), 2)
