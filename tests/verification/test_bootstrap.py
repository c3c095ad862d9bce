import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from tiny import START, H

from tcw_plugin.verification.bootstrap import Blocks


def every_six_hours(days):
    return [START + 6 * H * n for n in range(4 * days)]


def margin_of_the_mean(starts, values, lead=6 * H):
    blocks = Blocks.covering(starts)
    statistics = torch.stack([values, torch.ones_like(values)], -1)
    sums = statistics.new_zeros(blocks.count, *statistics.shape[1:]).index_add(0, blocks.of(starts), statistics)
    return blocks.margin(lambda total: total[..., 0] / total[..., 1], sums, sums[..., 1], lead)


@pytest.mark.parametrize(("days", "least"), [(14, 0.89), (366, 0.925)])
def test_intervals_cover_the_true_mean_of_errors_that_last_a_day(days, least):
    """Intervals that took the starts as independent would cover it about half the time."""
    noise = np.random.default_rng(0).normal(size=(4 * days + 40, 2000))
    series = torch.from_numpy(lfilter([1], [1, -np.exp(-1 / 4)], noise, axis=0)[40:])
    covered = series.mean(0).abs() < margin_of_the_mean(every_six_hours(days), series)
    assert least < covered.double().mean() < 0.965


@pytest.mark.parametrize(
    ("days", "hours", "has_interval"), [(8, 6, False), (14, 72, True), (14, 120, False), (40, 240, True)]
)
def test_an_interval_needs_three_blocks_as_long_as_the_lead(days, hours, has_interval):
    values = torch.arange(4.0 * days).double()[:, None]
    assert margin_of_the_mean(every_six_hours(days), values, hours * H).isfinite().item() == has_interval


def test_the_empty_time_between_two_cases_makes_no_blocks():
    assert margin_of_the_mean([START, START + 2400 * H], torch.tensor([[1.0], [2.0]]).double()).isnan()


@given(st.lists(st.integers(0, 10**6), min_size=1))
def test_every_start_has_one_of_few_blocks(hours):
    starts = sorted(START + H * each for each in hours)
    blocks = Blocks.covering(starts)
    assert blocks.of(starts)[[0, -1]].tolist() == [0, blocks.count - 1]
    assert blocks.count <= 26
