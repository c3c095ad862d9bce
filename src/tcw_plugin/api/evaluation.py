"""`evaluate`: a model's scores beside persistence and climatology."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tcw_plugin.api.forecasting import Model, load
from tcw_plugin.api.inputs import Inputs, as_list
from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.files import atomic_output, refuse_existing
from tcw_plugin.base.options import positive_duration
from tcw_plugin.base.progress import log, progress_bar
from tcw_plugin.base.times import DAY, SECOND, DurationLike, Period, TimeLike, format_duration, format_time
from tcw_plugin.data.climatology import is_seasonal
from tcw_plugin.data.opening import Selection, open_prepared
from tcw_plugin.data.roles import names
from tcw_plugin.data.source import Source
from tcw_plugin.forecasting.plan import make_plan
from tcw_plugin.forecasting.schedules import Schedule
from tcw_plugin.verification.baseline import Climatology
from tcw_plugin.verification.blending import usual_leads
from tcw_plugin.verification.cases import Truth, model_cases, scorable_starts
from tcw_plugin.verification.scores import Scores
from tcw_plugin.verification.summary import score_rows

SCORES_NAME = "scores.json"


def evaluate(
    run: str | Path | Model,
    data: Inputs,
    out: str | Path | None = None,
    *,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    leads: str | Sequence[DurationLike] | None = None,
    steps: str | Schedule | None = None,
    members: int | None = None,
    seed: int = 0,
    max_starts: int = 366,
    member: int | None = None,
    allow_training_period: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score forecasts that start from `start` to `end`, by default those within the validation period.

    The result is also written to `out`/scores.json.
    """
    target = None if out is None else Path(out) / SCORES_NAME
    if target:
        refuse_existing(target, overwrite)
    model = run if isinstance(run, Model) else load(run)
    roles, timesteps = model.blueprint.roles, model.blueprint.timesteps
    ensemble = model.ensemble(members, seed)
    schedule = model.schedule(steps, ensemble)
    wanted = as_list(leads.split(",") if isinstance(leads, str) else leads or usual_leads(timesteps, 5 * DAY))
    plan = make_plan(schedule, map(positive_duration, wanted), timesteps)
    asked = Period.between(start, end)

    selection = Selection(
        names(roles.inputs), grid=model.blueprint.grid, member=member, optional=names(roles.diagnostic)
    )
    source = open_prepared(as_list(data), selection)
    model.require_same_units(source)
    period, span = _periods(model, source, asked, allow_training_period)
    truth = Truth(source, roles.outputs, span)
    starts = scorable_starts(model.blueprint, truth, period, list(plan), max_starts)
    climatology = Climatology.of_checkpoint(model.path, model.card, source)
    scores = Scores(model.blueprint.grid, names(roles.outputs), list(plan))
    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(starts) * len(plan))
        for case in model_cases(model.network, truth, climatology, starts, plan, ensemble):
            scores.add([case])
            bar.advance(task, len(case.starts))
    unscored = [lead for lead, counts in zip(plan, scores.counts, strict=True) if not counts.any()]
    if unscored and (leads or len(unscored) == len(plan)):
        raise TcwError(
            f"No forecast that starts from {period} has data to be scored against at "
            f"{listing(map(format_duration, unscored))}. Choose other --start, --end or --leads, or add data."
        )
    if not (seasonal := is_seasonal(climatology.coefficients)):
        log.info("The training period is under a year, so the climatology has a daily cycle but no seasons.")

    result = {
        "simulated": source.simulated,
        "first_start": format_time(starts[0]),
        "last_start": format_time(starts[-1]),
        "schedule": str(schedule),
        "members": members,
        "climatology": "day of year and hour" if seasonal else "hour of day",
        "scores": score_rows(scores, roles.outputs, scores)["whole grid"],
    }
    if target:
        with atomic_output(target, overwrite) as draft:
            draft.write_text(json.dumps(result, indent=2) + "\n", "utf-8")
    return result


def _periods(model: Model, source: Source, asked: Period, allow_training: bool) -> tuple[Period, Period]:
    """When forecasts may start, and the period from which their data may come."""
    made = model.card.provenance
    training, validation = Period(*made.training_period), Period(*made.validation_period)
    times = source.times(names(model.blueprint.roles.prognostic))
    if asked == Period() and len(validation.select(times)) > 1:
        return validation, validation
    if allow_training:
        return asked, Period()
    before, after = Period(end=training.start - SECOND), Period(start=training.end + SECOND)
    sides = [side for side in (after, before) if len(side.select(asked.select(times)))]
    if len(training.select(asked.select(times))) and (asked != Period() or not sides):
        raise TcwError(
            f"Forecasts from {asked} would be scored on the training period ({training}), which flatters the "
            "model. Choose --start and --end outside it, or give --allow-training-period."
        )
    return asked, sides[0] if sides else Period()
