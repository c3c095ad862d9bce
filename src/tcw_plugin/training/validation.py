"""Scoring a model on the validation period, with the starts shared out over the ranks."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta

from tcw_plugin.base import ranks
from tcw_plugin.base.times import DAY, format_duration
from tcw_plugin.data.roles import names
from tcw_plugin.data.variables import Variable
from tcw_plugin.forecasting.ensemble import Ensemble
from tcw_plugin.forecasting.paths import fewest_steps
from tcw_plugin.forecasting.plan import Plan, make_plan
from tcw_plugin.forecasting.schedules import Direct, Hierarchical, Schedule
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.options import TrainingOptions
from tcw_plugin.verification.baseline import Climatology
from tcw_plugin.verification.blending import fit_schedule, usual_candidates, usual_leads
from tcw_plugin.verification.cases import Truth, launches, model_cases, scorable_starts
from tcw_plugin.verification.scores import Scores

_CALIBRATION_ROUNDS, _CALIBRATION_MEMBERS = 2, 6
_NOISE_SCALES = (0.7, 1.5)  # further from the noise that it was trained on, the network is not to be trusted


class Validator:
    def __init__(self, dataset: Dataset, climatology: Climatology, options: TrainingOptions) -> None:
        self._dataset, self._climatology = dataset, climatology
        self._most_starts = options.validation_starts
        self._timesteps = tuple(options.timesteps)
        usual = (self._timesteps[0], DAY, 3 * DAY)
        possible = [x for x in usual if x <= dataset.validation.longest and fewest_steps(x, self._timesteps)]
        self._plan = make_plan(Hierarchical(), options.validation_leads or possible, self._timesteps)

    def check(self, model: Forecaster) -> None:
        """Read the initial states now, so that a flawed one is refused before the work and not after it."""
        truth = self._truth(self._dataset.roles.prognostic)
        for leads, most in ((list(self._plan), self._most_starts), (self._timesteps[:1], 2 * self._most_starts)):
            deque(launches(model, truth, self._starts(model, truth, leads, most)), maxlen=0)

    def score(self, model: Forecaster) -> dict[str, float]:
        """RMSE, ACC and activity of each variable at each lead, and under `acc` the mean of all ACCs."""
        scores = self._scores(model, self._plan)
        metrics = {"acc": float(scores.acc[:, 0].nanmean().nan_to_num())}
        for name, table in (("rmse", scores.rmse), ("acc", scores.acc), ("activity", scores.activity)):
            for lead, row in zip(scores.leads, table[:, 0].tolist(), strict=True):
                for variable, value in zip(scores.variables, row, strict=True):
                    metrics[f"{name}/{variable}/{format_duration(lead)}"] = value
        return metrics

    def choose_schedules(
        self, model: Forecaster, candidates: Sequence[Schedule], horizon: timedelta
    ) -> tuple[Schedule, Schedule]:
        """The defaults for a single forecast and for an ensemble."""
        # Weights fitted to the few starts that reach across most of a short period would be noise.
        leads = usual_leads(
            self._timesteps, max(self._timesteps[0], min(horizon, self._dataset.validation.longest / 4))
        )
        truth = self._truth(self._dataset.roles.prognostic)
        starts = self._starts(model, truth, leads, 2 * self._most_starts)
        return fit_schedule(model, truth, starts, candidates or usual_candidates(self._timesteps), leads)

    def fit_noise_scale(self, model: Forecaster, schedule: Schedule) -> float:
        """Noise is learned on the training period, whose errors are smaller than those of new weather."""
        leads = [lead for lead in self._plan if lead >= DAY] or list(self._plan)
        # `direct` may not reach a validation lead, and is the same as hierarchical wherever it does.
        plan, scale = make_plan(Hierarchical() if schedule == Direct() else schedule, leads, self._timesteps), 1.0
        for _ in range(_CALIBRATION_ROUNDS):
            ensemble = Ensemble(_CALIBRATION_MEMBERS, noisy=True, noise_scale=scale)
            ratio = float(self._scores(model, plan, ensemble).spread_skill[:, 0].nanmean().nan_to_num(1.0))
            scale = round(min(max(scale / max(ratio, 0.1), _NOISE_SCALES[0]), _NOISE_SCALES[1]), 2)
        return scale

    def _scores(self, model: Forecaster, plan: Plan, ensemble: Ensemble | None = None) -> Scores:
        outputs = self._dataset.roles.outputs
        truth = self._truth(outputs)
        starts = self._starts(model, truth, list(plan), self._most_starts)
        scores = Scores(model.blueprint.grid, names(outputs), list(plan))
        scores.add(model_cases(model, truth, self._climatology, starts, plan, ensemble))
        scores.sums = ranks.total(scores.sums)
        return scores

    def _truth(self, variables: Sequence[Variable]) -> Truth:
        return Truth(self._dataset.source, variables, self._dataset.validation.period)

    def _starts(self, model: Forecaster, truth: Truth, leads: Sequence[timedelta], most: int) -> Sequence[datetime]:
        return ranks.share(scorable_starts(model.blueprint, truth, truth.period, leads, most))
