"""Confidence intervals from a block bootstrap. Starts close in time share their weather, so they stay together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from tcw_plugin.base.times import DAY, SECOND

CONFIDENCE = 0.95

_SHORTEST_BLOCK = 3 * DAY
_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 26
_DRAWS = 400


@dataclass(frozen=True)
class Blocks:
    """Equal spans of start times."""

    first: datetime = datetime.min
    length: timedelta = timedelta.max
    count: int = 1

    @classmethod
    def covering(cls, starts: Sequence[datetime]) -> "Blocks":
        span = max(starts) - min(starts)
        count = min(max(span // _SHORTEST_BLOCK, 1), _MOST_BLOCKS)
        return cls(min(starts), span / count + SECOND, count)

    def of(self, starts: Sequence[datetime]) -> Tensor:
        return torch.tensor([(start - self.first) // self.length for start in starts])

    def margin(self, statistic: Callable[[Tensor], Tensor], sums: Tensor, counts: Tensor, lead: timedelta) -> Tensor:
        """Half the interval of a statistic of (block, ...) sums. NaN if too few blocks have `counts` of starts."""
        # Forecasts overlap for as long as they last, so no block may be shorter than the lead.
        groups = max(1, self.count // math.ceil(lead / self.length))
        merging = (torch.arange(self.count) * groups // self.count == torch.arange(groups)[:, None]).double()
        # Empty blocks are left out, unless they are empty for some variables only.
        merging = merging[(merging @ counts.flatten(1)).any(1)]
        filled = (torch.tensordot(merging, counts, dims=1) > 0).sum(0).double()
        draws = np.random.default_rng(0).multinomial(len(merging), np.ones(len(merging)) / len(merging), _DRAWS)
        values = statistic(torch.tensordot(torch.from_numpy(draws).double() @ merging, sums, dims=1))
        variance = (values - values.nanmean(0)).square().nanmean(0)
        # Student's t, because the percentiles of a resample of few blocks are far too close together.
        factor = torch.as_tensor(stdtrit(filled.numpy() - 1, (1 + CONFIDENCE) / 2))
        margin = factor * (variance * filled / (filled - 1)).sqrt()
        return margin.masked_fill(filled < _FEWEST_BLOCKS, torch.nan)
