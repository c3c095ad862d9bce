"""Rank histograms: where the truth falls among the members. A reliable ensemble's are flat."""

from collections.abc import Sequence
from datetime import timedelta

import torch
from torch import Tensor

from tcw_plugin.grid.grid import Grid
from tcw_plugin.verification.pairs import Pair


class RankHistograms:
    def __init__(self, grid: Grid, variables: int, leads: Sequence[timedelta], members: int) -> None:
        self.leads = list(leads)
        self._area = torch.from_numpy(grid.area_weights)
        self.sums = torch.zeros(len(leads), variables, members + 1, dtype=torch.float64)

    def add(self, pair: Pair) -> None:
        self._area = self._area.to(pair.truth.device)
        self.sums[self.leads.index(pair.lead)] += torch.cat([self._areas(part) for part in pair.by_variables()]).cpu()

    @property
    def shares(self) -> Tensor:
        """(lead, variable, rank) of the area, from below all members to above them all."""
        return self.sums / self.sums.sum(-1, keepdim=True)

    def _areas(self, pair: Pair) -> Tensor:
        truth = pair.truth[:, None]
        lowest, highest = (pair.members < truth).sum(1), (pair.members <= truth).sum(1)
        # A tie, such as no rain in the truth and in some members, is shared evenly among its ranks.
        share = self._area * ~pair.truth.isnan() / (highest - lowest + 1)
        steps = share.new_zeros(*share.shape[:2], self.sums.shape[-1] + 1)
        steps.scatter_add_(2, lowest, share).scatter_add_(2, highest + 1, -share)
        return steps.sum(0).cumsum(1)[:, :-1].clamp(min=0)
