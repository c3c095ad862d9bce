"""The mean power spectra of forecast and true anomalies, which show the scales that a forecast has lost."""

from collections.abc import Sequence
from datetime import timedelta

import torch
from torch import Tensor

from tcw_plugin.grid.harmonics import PowerSpectrum
from tcw_plugin.verification.pairs import Pair


class Spectra:
    """Of the members, not of their mean. A field with missing points has no spectrum."""

    def __init__(self, transform: PowerSpectrum, variables: int, leads: Sequence[timedelta]) -> None:
        self.leads, self.wavelengths, self._transform = list(leads), transform.wavelengths[1:], transform
        # The forecast's power, the truth's, and the count.
        self.sums = torch.zeros(len(leads), variables, 3, len(self.wavelengths), dtype=torch.float64)

    def add(self, pair: Pair) -> None:
        if pair.lead in self.leads:
            self._transform.to(pair.truth.device)
            self.sums[self.leads.index(pair.lead)] += torch.cat(
                [self._sums(part) for part in pair.by_variables()]
            ).cpu()

    @property
    def power(self) -> Tensor:
        """(lead, variable, 2, wavelength): the forecast's and the truth's."""
        return self.sums[:, :, :2] / self.sums[:, :, 2:]

    def _sums(self, pair: Pair) -> Tensor:
        forecast = self._transform(pair.members - pair.climatology[:, None])[..., 1:].mean(1)
        true = self._transform(pair.truth - pair.climatology)[..., 1:]
        return torch.stack([forecast, true, torch.ones_like(true)], 2).masked_fill(true[:, :, None].isnan(), 0).sum(0)
