from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import START, H

from tcw_plugin.data.sampling import Lags, Sampler, Segments

EVEN = {6 * H: 1.0, 12 * H: 1.0, 24 * H: 1.0}


def segments(indices):
    return Segments(np.array([START + 6 * H * index for index in indices], "datetime64[s]"), 6 * H)


@given(st.sets(st.integers(12, 80), max_size=25), st.integers(0, 99), st.integers(1, 2))
def test_no_sample_crosses_a_gap_or_an_end(gaps, seed, rollout):
    series = segments(index for index in range(80) if index not in gaps)
    known = set(series.times.tolist())
    for sample in Sampler(series, EVEN, seed).batch(3, 16, rollout):
        first, span = sample.start - sample.lag, sum(sample.dts, sample.lag)
        assert {first + 6 * H * step for step in range(span // (6 * H) + 1)} <= known


def test_steps_are_balanced_in_every_batch_or_follow_their_weights():
    series = segments(range(200))
    for number in range(5):
        assert Counter(s.dts[0] for s in Sampler(series, EVEN, 0).batch(number, 12)) == dict.fromkeys(EVEN, 4)
    weighted = Sampler(series, {6 * H: 3, 24 * H: 1}, 0).batch(0, 12)
    assert Counter(sample.dts[0] for sample in weighted) == {6 * H: 9, 24 * H: 3}


def test_every_start_and_lag_is_drawn_and_a_batch_repeats_no_start():
    series = segments(range(30))
    batches = [Sampler(series, EVEN, 0).batch(number, 8) for number in range(300)]
    samples = [sample for batch in batches for sample in batch]
    assert {sample.start for sample in samples} == set(series.times[:-1].tolist())
    assert {sample.lag for sample in samples} == {0 * H, *EVEN}
    assert all(len({sample.start for sample in batch}) == 8 for batch in batches)
    assert batches[7] == Sampler(series, EVEN, 0).batch(7, 8) != Sampler(series, EVEN, 1).batch(7, 8)


def test_lags_follow_their_weights():
    # Nearly every step is 24 h, which tells the four kinds apart.
    steps, lags = {6 * H: 1e-9, 12 * H: 1e-9, 24 * H: 1}, Lags(none=1, shortest=4, same=2, any=3)
    drawn = Counter(sample.lag for sample in Sampler(segments(range(9000)), steps, 0, lags).batch(0, 3000))
    assert [drawn[hours * H] / 3000 for hours in (0, 6, 12, 24)] == pytest.approx([0.1, 0.5, 0.1, 0.3], abs=0.03)
