"""`evaluate`: scores of runs and forecast files, beside persistence and climatology."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tcw_plugin.api.contest.anomalies import Reference, choose_reference, parse_period
from tcw_plugin.api.contest.contender import Contender
from tcw_plugin.api.contest.entering import Entry, enter
from tcw_plugin.api.contest.rules import Request, Rules, set_rules
from tcw_plugin.api.contest.runs import Run
from tcw_plugin.api.forecasting import Model, load
from tcw_plugin.api.inputs import Inputs, as_list
from tcw_plugin.base import ranks
from tcw_plugin.base.devices import choose_device, choose_precision, out_of_memory_advice
from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.options import positive_duration
from tcw_plugin.base.progress import log, progress_bar
from tcw_plugin.base.times import DurationLike, Period, TimeLike, format_time
from tcw_plugin.data.opening import source_opener
from tcw_plugin.forecasting.schedules import Schedule
from tcw_plugin.grid.harmonics import PowerSpectrum
from tcw_plugin.output.staging import refuse_unwritable, staged_outputs
from tcw_plugin.verification.baseline import Climatology
from tcw_plugin.verification.cases import paired
from tcw_plugin.verification.tally import Tally

SCORES_NAME, REPORT_NAME = "scores.json", "report.html"


def evaluate(
    run: Entry,
    data: Inputs,
    out: str | Path | None = None,
    *,
    compare: Entry | Sequence[Entry] = (),
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    leads: str | Sequence[DurationLike] | None = None,
    steps: str | Schedule | None = None,
    members: int | None = None,
    seed: int = 0,
    max_starts: int = 366,
    member: int | None = None,
    climatology: str | None = None,
    allow_training_period: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
) -> dict[str, Any]:
    """Score a run or a forecast file, and those in `compare`, on the same starts; by default, the validation period's.

    With `out`, the result also has spectra and a conditioning check, and goes to scores.json and report.html there.
    """
    targets = [] if out is None else [Path(out).expanduser() / name for name in (SCORES_NAME, REPORT_NAME)]
    refuse_unwritable(targets, overwrite)
    for folder in filter(Path.is_dir, targets):
        raise TcwError(f"{folder} is a folder. Choose another --out.")
    if max_starts < 1:
        raise TcwError(f"max_starts must be 1 or more, not {max_starts}.")
    wanted = as_list(leads.split(",") if isinstance(leads, str) else () if leads is None else leads)
    request = Request(
        Period.between(start, end), list(map(positive_duration, wanted)), max_starts, allow_training_period
    )
    climate = None if climatology is None else parse_period(climatology)

    open_data = source_opener(as_list(data), member)
    entries = [run, *as_list(compare)]
    loaded = next((each.network.device for each in entries if isinstance(each, Model)), None)
    where = choose_device(device or loaded)
    precision = choose_precision(where, precision)
    with out_of_memory_advice("Score fewer --members, or give --device cpu if it is the GPU that is too small."):
        contenders = enter(entries, partial(load, device=where, precision=precision), open_data, steps, members, seed)
        rules = set_rules(contenders, open_data, request)
        reference = choose_reference(contenders, rules, climate, allow_training_period)
        transform = PowerSpectrum(rules.truth.source.grid) if targets else None
        usual = reference.climatology.to(where)
        tallies = [_tally(each, rules, usual, transform) for each in contenders]
        result = _result(contenders, tallies, rules, reference, check_conditioning=bool(targets))
    for note in result["notes"]:
        log.info("%s", note)
    if targets and ranks.is_first():
        from tcw_plugin.output.report.page import report_page  # which loads matplotlib

        page = report_page(result, rules.truth, tallies[0].examples)
        with staged_outputs(targets, overwrite) as drafts:
            drafts[targets[0]].write_text(json.dumps(result, allow_nan=False) + "\n", "utf-8")
            drafts[targets[1]].write_text(page, "utf-8")
    return result


def _tally(contender: Contender, rules: Rules, climatology: Climatology, transform: PowerSpectrum | None) -> Tally:
    tally = Tally(rules.truth, rules.starts, rules.leads, contender.members, transform)
    starts = ranks.share(rules.starts)
    predictions = contender.predictions(rules.truth, starts, rules.leads)
    with progress_bar() as bar:
        task = bar.add_task(f"Scoring {contender.name}", total=len(starts) * len(rules.leads))
        for case in paired(predictions, rules.truth, climatology, contender.members or 1):
            tally.add(case)
            bar.advance(task, len(case.starts))
    for sums in tally.sums:
        sums.copy_(ranks.total(sums))
    if not tally.scores.counts.any():
        raise TcwError(
            f"No field of {contender.name} has data to be scored against. Check the data with `tcw inspect`."
        )
    return tally


def _result(
    contenders: Sequence[Contender],
    tallies: Sequence[Tally],
    rules: Rules,
    reference: Reference,
    check_conditioning: bool,
) -> dict[str, Any]:
    notes, entries = [*rules.notes, *reference.notes], []
    for each, tally in zip(contenders, tallies, strict=True):
        entry = {"name": each.name, "schedule": each.schedule, "members": each.members, **tally.summary(tallies[0])}
        if check_conditioning and isinstance(each, Run):
            check = entry["conditioning"] = each.conditioning(rules.starts[-1])
            notes += [f"{each.name}: {check['verdict']}"] if check["ignores_dt"] else []
        entries.append(entry)
    return {
        "simulated": rules.truth.source.simulated or any(each.simulated for each in contenders),
        "first_start": format_time(rules.starts[0]),
        "last_start": format_time(rules.starts[-1]),
        "starts": len(rules.starts),
        "grid": str(rules.truth.source.grid),
        "climatology": reference.cycles,
        "climatology_origin": reference.origin,
        "notes": notes,
        **entries[0],
        "compared": entries[1:],
    }
