"""What a finished checkpoint does by default: its schedules and the size of its noise, fitted on validation data."""

from collections.abc import Sequence
from datetime import timedelta

from tcw_plugin.base import ranks
from tcw_plugin.base.progress import log
from tcw_plugin.base.times import DAY
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.plan import Plan, count_steps, make_plan
from tcw_plugin.forecasting.schedules import Autoregressive, Direct, Hierarchical, Schedule
from tcw_plugin.model.checkpoint import CheckpointMetadata
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.validation import Validator
from tcw_plugin.verification.blending import candidate_paths, fit_schedule, usual_candidates, usual_leads
from tcw_plugin.verification.pairs import Truth

_NOISE_ROUNDS, _NOISE_MEMBERS = 2, 6
_NOISE_SCALES = (0.7, 1.5)  # further from the noise that it was trained on, the network is not to be trusted
_FEWEST_STARTS = 8


class Defaults:
    def __init__(
        self, validator: Validator, steps: Schedule | None, candidates: Sequence[Schedule], horizon: timedelta
    ) -> None:
        """Given `steps`, no schedule is fitted."""
        self._validator, self._steps, timesteps = validator, steps, validator.timesteps
        self._candidates = candidates or usual_candidates(timesteps)
        # Weights fitted to the few starts that reach across most of a short period would be noise.
        longest = max(timesteps[0], min(horizon, validator.dataset.validation.longest / 4))
        self._leads = usual_leads(timesteps, longest)
        self._spread_leads = [lead for lead in validator.plan if lead >= DAY] or list(validator.plan)

    def seconds(self, model: Forecaster) -> float:
        """How long `fit` would take in full."""
        validator, steps = self._validator, 0
        if self._steps is None:
            starts = validator.starts(model, self._leads, 2 * validator.most_starts)
            steps += len(starts) * count_steps(candidate_paths(self._candidates, self._leads, validator.timesteps))
        if model.spec.noisy:  # in the shortest steps, unless it is known that members take others
            starts = validator.starts(model, self._spread_leads, validator.most_starts)
            each = count_steps(self._spread_plan(self._steps or Autoregressive()))
            steps += _NOISE_ROUNDS * _NOISE_MEMBERS * len(starts) * each
        return validator.seconds_for(model, steps)

    def fit(self, model: Forecaster, metadata: CheckpointMetadata, share: float = 1.0) -> CheckpointMetadata:
        """The metadata with its defaults, from this `share` of the starts."""
        single, ensemble = (self._steps, self._steps) if self._steps else self._schedules(model, share)
        metadata = metadata.model_copy(update={"schedule": str(single), "ensemble_schedule": str(ensemble)})
        if metadata.stochastic and metadata.spec.noisy:
            metadata = metadata.model_copy(update={"noise_scale": self._noise_scale(model, ensemble, share)})
        return metadata

    def _schedules(self, model: Forecaster, share: float) -> tuple[Schedule, Schedule]:
        """For a single forecast, and for an ensemble."""
        dataset = self._validator.dataset
        starts = self._validator.starts(model, self._leads, self._most(model, self._leads, 2, share))
        log.info("Choosing the default schedule on %d starts of the validation period.", len(starts))
        truth = Truth(dataset.source, dataset.roles.prognostic, dataset.validation.period)
        return fit_schedule(model, truth, ranks.share(starts), self._candidates, self._leads)

    def _noise_scale(self, model: Forecaster, schedule: Schedule, share: float) -> float:
        """Noise is learned on the training period, whose errors are smaller than those of new weather."""
        log.info("Matching the ensemble's spread to its error on the validation period.")
        plan, most, scale = self._spread_plan(schedule), self._most(model, self._spread_leads, 1, share), 1.0
        for _ in range(_NOISE_ROUNDS):
            ensemble = Ensemble(_NOISE_MEMBERS, noisy=True, noise_scale=scale)
            scores = self._validator.scores(model, plan, most, ensemble)
            ratio = float(scores.spread_skill[:, 0].nanmean().nan_to_num(1.0))
            scale = round(min(max(scale / max(ratio, 0.1), _NOISE_SCALES[0]), _NOISE_SCALES[1]), 2)
        return scale

    def _spread_plan(self, schedule: Schedule) -> Plan:
        # `direct` may not reach a validation lead, and is the same as hierarchical wherever it does.
        schedule = Hierarchical() if schedule == Direct() else schedule
        return make_plan(schedule, self._spread_leads, self._validator.timesteps)

    def _most(self, model: Forecaster, leads: Sequence[timedelta], validations: int, share: float) -> int:
        """Starts: those of so many validations, or a share of them."""
        most = validations * self._validator.most_starts
        if share == 1:
            return most
        return min(most, max(_FEWEST_STARTS, int(share * len(self._validator.starts(model, leads, most)))))
