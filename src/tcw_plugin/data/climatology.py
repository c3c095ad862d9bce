"""A smooth climatology: at each point, a least-squares fit of yearly harmonics times daily ones."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import torch
from torch import Tensor

from tcw_plugin.base.times import Times
from tcw_plugin.data.forcings import day_angle, harmonics, year_angle
from tcw_plugin.data.source import Source

_DAILY = 2
_YEARLY = 3
DAILY_TERMS = 1 + 2 * _DAILY


def spans_a_year(times: Times) -> bool:
    """Whether these times can teach a seasonal cycle: they fall in nearly every week of the year."""
    weeks = (times - times.astype("datetime64[Y]")) // np.timedelta64(7, "D")
    return len(np.unique(weeks)) >= 51


def is_seasonal(coefficients: Tensor) -> bool:
    return len(coefficients) > DAILY_TERMS


def climatology_at(coefficients: Tensor, time: Tensor) -> Tensor:
    """The (batch, variable, point) climatology at int64 seconds since 1970."""
    return torch.tensordot(_terms(time, is_seasonal(coefficients)), coefficients, dims=1)


def fit_climatology(source: Source, times: Times, names: Sequence[str], seasonal: bool) -> Tensor:
    """(term, variable, point) coefficients, in one pass. Accumulations are those over the data's frequency."""
    terms = _terms(torch.from_numpy(times.astype(np.int64)), seasonal).double()
    terms *= _resolved(terms[:, :DAILY_TERMS]).repeat(terms.shape[1] // DAILY_TERMS)
    solver = torch.linalg.pinv(terms, rtol=1e-3).float()

    def read(time: datetime) -> Tensor:
        return torch.from_numpy(source.read(time, names)).flatten()

    # Departures from one state keep float32 sums precise. A passing hole takes that state's value.
    reference = read(times[0].item())
    coefficients = torch.zeros(terms.shape[1], len(reference))
    for weights, time in zip(solver.T, times.tolist(), strict=True):
        values = read(time)
        reference = torch.where(reference.isnan(), values, reference)
        coefficients.addr_(weights, (values - reference).nan_to_num())
    coefficients.addr_(solver.sum(1), reference)
    return coefficients.unflatten(1, (len(names), -1))


def _resolved(daily: Tensor) -> Tensor:
    """Which daily terms the data's hours tell apart from those before. The rest would swing wildly at other hours."""
    kept = [0]
    for term in range(1, DAILY_TERMS):
        known = daily[:, kept]
        unexplained = daily[:, term] - known @ (torch.linalg.pinv(known) @ daily[:, term])
        if unexplained.square().mean() > 0.01:
            kept.append(term)
    return torch.isin(torch.arange(DAILY_TERMS), torch.tensor(kept))


def _terms(time: Tensor, seasonal: bool) -> Tensor:
    one = torch.ones(len(time), 1, device=time.device)
    daily = torch.cat([one, harmonics(day_angle(time), _DAILY)], dim=1)
    yearly = torch.cat([one, harmonics(year_angle(time), _YEARLY if seasonal else 0)], dim=1)
    return (yearly[:, :, None] * daily[:, None, :]).flatten(1)
