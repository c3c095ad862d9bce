"""Where ecCodes' framing of messages needs help."""

import eccodes
import numpy as np
import pytest
from data.samples import T0, base_of, grib, message, winds

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.opening import open_source
from tcw_plugin.readers.scan import scan


def fields_that_eccodes_finds(path):
    count = 0
    with path.open("rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            eccodes.codes_release(handle)
            count += 1
    return count


@pytest.mark.parametrize("is_on", [False, True])
def test_multi_field_support_stays_as_the_caller_set_it(tmp_path, is_on):
    path = grib(tmp_path / "uv.grib", winds())
    try:
        if is_on:
            eccodes.codes_grib_multi_support_on()
        source = open_source([path])
        assert (base_of(source, T0, "u_500"), base_of(source, T0, "v_500")) == (10, -20)
        assert fields_that_eccodes_finds(path) == 1 + is_on
    finally:
        eccodes.codes_grib_multi_support_off()


def test_a_name_that_is_not_ascii_and_a_bulletin_header(tmp_path):
    path = grib(tmp_path / "météo.grib", b"HTXA50 ECMF 010000\r\r\n", message("2t", 280), b"\r\r\n")
    assert base_of(open_source([path]), T0, "2t") == 280


@pytest.mark.parametrize("kept", [1, 2, 3, 4, 9, 100])
def test_a_file_that_ends_early_in_a_message(tmp_path, kept):
    with pytest.raises(TcwError, match=r"a\.grib is cut off"):
        scan([grib(tmp_path / "a.grib", message("2t", 280), message("2d", 270)[:kept])])


def test_a_grib1_message_too_long_for_its_length_field(tmp_path):
    axes = {"lats": np.linspace(90, -90, 1441), "lons": np.arange(0, 360, 0.125)}
    long = message("2t", 280, edition=1, bitsPerValue=24, **axes)
    assert len(long) > 2**23
    first, second = scan([grib(tmp_path / "a.grib", long, message("2d", 270, edition=1))])
    assert (first.load(0).mean(), second.load(0).mean()) == pytest.approx((280, 270), abs=0.1)
