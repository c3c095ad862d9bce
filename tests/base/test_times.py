from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcw_plugin import TcwError
from tcw_plugin.base.times import Period, format_duration, format_time, parse_duration, parse_time


@pytest.mark.parametrize("text", ["6h", "6H", "6 h", " 6 hours ", "PT6H", "0.25d", "360m", "5h 60min", "P0DT6H"])
def test_six_hours_as_people_type_it(text):
    assert parse_duration(text) == timedelta(hours=6)


@pytest.mark.parametrize("text", ["6", "-6h", "h", "", "6 parsecs", "P1M", "1e9d", "999999999d", "nan"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(TcwError):
        parse_duration(text)


@pytest.mark.parametrize(
    "value",
    [
        "2026-02-05T06",
        "2026-02-05 06:00",
        "2026-2-5 6:00:00",
        "2026020506",
        "20260205T0600",
        "2026/02/05 06",
        "2026-02-05T06:00:00Z",
        "2026-02-05T07:00+01:00",
        datetime(2026, 2, 5, 6, tzinfo=UTC),
        datetime(2026, 2, 5, 1, tzinfo=timezone(timedelta(hours=-5))),
        np.datetime64("2026-02-05T06:00:00.000000000"),
    ],
)
def test_one_time_as_people_type_it(value):
    assert parse_time(value) == datetime(2026, 2, 5, 6)


@pytest.mark.parametrize("text", ["05/02/2026", "02-05-26", "202602", "2026-02-30", "2026-02-05T25", "today"])
def test_an_ambiguous_or_impossible_date_is_refused(text):
    with pytest.raises(TcwError, match=text):
        parse_time(text)


@pytest.mark.parametrize(
    ("end", "last"),
    [
        (2020, "2020-12-31T18"),
        ("2020-02", "2020-02-29T18"),
        (date(2020, 3, 1), "2020-03-01T18"),
        ("2020-03-01T00",) * 2,
    ],
)
def test_a_period_includes_the_whole_of_its_end(end, last):
    times = np.arange("2019-01-01", "2022-01-01", np.timedelta64(6, "h"), "datetime64[s]")
    assert format_time(Period.between(2020, end).select(times)[-1]) == last


@given(st.integers(0, 10**9), st.datetimes(datetime(1000, 1, 1)))
def test_what_is_written_reads_back(seconds, time):
    time = time.replace(microsecond=0)
    assert parse_duration(format_duration(timedelta(seconds=seconds))) == timedelta(seconds=seconds)
    assert parse_time(format_time(time)) == time
