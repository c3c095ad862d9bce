"""Scores by WeatherBench 2's definitions: cell-area weights, and the root after the mean over starts."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

import torch
from torch import Tensor

from tcw_plugin.grid.grid import Grid
from tcw_plugin.verification.cases import Case

FORECASTERS = ("model", "persistence", "climatology")


def start_terms(case: Case, area: Tensor) -> Tensor:
    """(start, forecaster, variable, 2): each start's mean square error and anomaly correlation."""
    known = ~case.truth.isnan()
    weights = known * area
    weights = weights / weights.sum(-1, keepdim=True)

    def mean(field: Tensor) -> Tensor:
        return (torch.where(known, field, 0) * weights).sum(-1).double()

    observed = case.truth - case.climatology
    terms = []
    for forecast in (case.members.mean(1), case.persistence, case.climatology):
        anomaly = forecast - case.climatology
        correlation = mean(anomaly * observed) / (mean(anomaly.square()) * mean(observed.square())).sqrt()
        terms.append(torch.stack([mean((forecast - case.truth).square()), correlation], dim=-1))
    return torch.stack(terms, dim=1)


class Scores:
    """Running sums, so memory does not grow with the number of starts, and ranks can add theirs up."""

    def __init__(self, grid: Grid, variables: Sequence[str], leads: Sequence[timedelta]) -> None:
        self.variables, self.leads = list(variables), list(leads)
        self._area = torch.tensor(grid.area_weights).float()
        self.sums = torch.zeros(2, len(leads), len(FORECASTERS), len(variables), 2, dtype=torch.float64)

    def add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            terms = start_terms(case, self._area.to(case.truth.device)).cpu()
            self.sums[:, self.leads.index(case.lead)] += torch.stack([terms.nansum(0), (~terms.isnan()).sum(0)])

    @property
    def counts(self) -> Tensor:
        """(lead, variable) starts that were scored."""
        return self.sums[1, :, 0, :, 0].long()

    @property
    def rmse(self) -> Tensor:
        """(lead, forecaster, variable)"""
        return (self.sums[0] / self.sums[1])[..., 0].sqrt()

    @property
    def acc(self) -> Tensor:
        """(lead, forecaster, variable); NaN for the climatology, which has no anomaly."""
        return (self.sums[0] / self.sums[1])[..., 1]
