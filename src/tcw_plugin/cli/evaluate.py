"""`tcw evaluate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from tcw_plugin.cli.options import Inputs, Member, Members, Overwrite, Run, Seed, Steps
from tcw_plugin.output.table import score_table


def evaluate(
    run: Run,
    paths: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the scores.")],
    start: Annotated[
        str | None,
        Option(metavar="T", help="The first start time. By default, the validation period is scored."),
    ] = None,
    end: Annotated[str | None, Option(metavar="T", help="The last start time.")] = None,
    leads: Annotated[
        str | None, Option(metavar="6h,24h,72h", help="By default, the steps within a day, then days 1 to 5.")
    ] = None,
    steps: Steps = None,
    members: Members = None,
    seed: Seed = 0,
    max_starts: Annotated[int, Option(metavar="N", min=1, help="Thin the start times evenly to this many.")] = 366,
    member: Member = None,
    allow_training_period: Annotated[
        bool, Option("--allow-training-period", help="Score dates that the model was trained on.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a model against the truth, beside persistence and climatology."""
    from tcw_plugin.api.evaluation import evaluate

    scores = evaluate(
        run,
        paths,
        out,
        start=start,
        end=end,
        leads=leads,
        steps=steps,
        members=members,
        seed=seed,
        max_starts=max_starts,
        member=member,
        allow_training_period=allow_training_period,
        overwrite=overwrite,
    )
    print(score_table(scores))
