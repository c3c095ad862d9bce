"""What a step starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class History:
    """The two latest states, as (batch, variable, point) in physical units."""

    state: Tensor
    previous: Tensor  # equal to `state` where the lag is 0
    lag: Tensor  # (batch,) int64 seconds between the two
    time: Tensor  # (batch,) int64 seconds since 1970, of `state`

    def advanced(self, outputs: Tensor, dt: Tensor) -> "History":
        """The history after a step, whose outputs begin with the new state."""
        return History(outputs[:, : self.state.shape[1]], self.state, dt, self.time + dt)

    def map(self, function: Callable[[Tensor], Tensor]) -> "History":
        return History(*map(function, vars(self).values()))

    def __getitem__(self, samples: slice) -> "History":
        return self.map(lambda tensor: tensor[samples])

    @classmethod
    def concatenate(cls, histories: Sequence["History"]) -> "History":
        if len(histories) == 1:
            return histories[0]
        return cls(*map(torch.cat, zip(*(vars(history).values() for history in histories), strict=True)))


def seconds(values: Sequence[datetime] | Sequence[timedelta]) -> Tensor:
    """Times or durations as the model takes them."""
    unit = "datetime64[s]" if isinstance(values[0], datetime) else "timedelta64[s]"
    return torch.from_numpy(np.array(values, unit).astype(np.int64))
