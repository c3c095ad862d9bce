"""The few leads, variables and forecasts that pictures are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import torch

from tcw_plugin.base.times import DAY
from tcw_plugin.grid.grid import Values
from tcw_plugin.verification.pairs import Pair

_HEADLINES = ("z_500", "t_850", "msl", "2t", "tp", "10u")
_MOST_VARIABLES = 4


def headline_variables(names: Sequence[str]) -> list[str]:
    """Those that forecasters look at first."""
    ranked = [*(name for name in _HEADLINES if name in names), *names]
    return list(dict.fromkeys(ranked))[:_MOST_VARIABLES]


def shown_leads(leads: Sequence[timedelta]) -> list[timedelta]:
    """An early, a middle and the last one; from a day on, if there are enough of those."""
    days = [lead for lead in leads if lead >= DAY]
    choice = days if len(days) >= 3 else leads
    return sorted({choice[0], choice[len(choice) // 2], choice[-1]})


@dataclass(frozen=True)
class Example:
    """Anomalies at each point."""

    start: datetime
    truth: Values
    mean: Values
    member: Values | None  # of an ensemble


class Examples:
    """The earliest forecast that can be scored, so that nobody chose it for its looks.

    The `first` start gives way to any other, because it often lacks a previous state.
    """

    def __init__(self, variables: Sequence[str], leads: Sequence[timedelta], first: datetime) -> None:
        self._rows = {name: variables.index(name) for name in headline_variables(variables)}
        self.leads, self._first = leads, first
        self.found: dict[str, dict[timedelta, Example]] = {name: {} for name in self._rows}

    def add(self, pair: Pair) -> None:
        for name, row in self._rows.items():
            held = self.found[name].get(pair.lead)
            if pair.lead not in self.leads or (held and held.start != self._first):
                continue
            truths, forecasts, usual = (x[..., row, :].cpu() for x in (pair.truth, pair.members, pair.climatology))
            anomalies = torch.cat([truths[:, None], forecasts], 1) - usual[:, None]
            for start, (truth, *members) in zip(pair.starts, anomalies.numpy(), strict=True):
                if np.isfinite(truth).any():
                    member = members[0].copy() if len(members) > 1 else None
                    self.found[name][pair.lead] = Example(start, truth.copy(), np.mean(members, 0), member)
                    if start != self._first:
                        break
