"""`tcw init`: a short, commented config that fits some data."""

import json
import math
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import torch
import yaml

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.files import refuse_existing
from tcw_plugin.base.times import DAY, HOUR, format_duration, format_time
from tcw_plugin.config.editors import json_schema
from tcw_plugin.data.opening import Selection, open_source
from tcw_plugin.data.roles import Roles, names
from tcw_plugin.grid.grid import Grid
from tcw_plugin.output.staging import staged_outputs
from tcw_plugin.training.dataset import Dataset

_TEMPLATE = """\
# yaml-language-server: $schema={schema}
data:  # {grid}, every {frequency}
  paths: {paths}
  variables: {variables}{member}
  train: {train}
  validation: {validation}  # picks the best weights; keep later dates apart for a final test
model:  # sized for {device}; `tcw components` lists the choices
  embedding: {embedding}
  backbone: {{name: neighbourhood, width: {width}, depth: {depth}, heads: {heads}{window}}}
  head: {head}
  anomalies: {anomalies}  # modelled as departures from their climatology
training:
  timesteps: {timesteps}  # forecasts can reach any sum of these
  max_time: {budget}  # more time gives more skill
  learning_rate: {learning_rate}
  loss: {loss}
"""
_TOKENS = {"a GPU": 8000, "a CPU": 700}


def write_starter(paths: Sequence[str], out: Path, member: int | None = None, overwrite: bool = False) -> None:
    """Write the config `out`, and beside it the JSON Schema that it names."""
    schema = out.with_suffix(".schema.json")
    refuse_existing(out, overwrite)
    source = open_source(paths, Selection(member=member))
    dataset = Dataset.split(source, Roles.assign(source), None, None)
    roles, on_gpu = dataset.roles, torch.cuda.is_available()
    device = "a GPU" if on_gpu else "a CPU"
    width = 384 if on_gpu else 96 if len(roles.outputs) <= 8 else 192
    text = _TEMPLATE.format(
        schema=f"./{schema.name}",
        grid=source.grid,
        frequency=format_duration(dataset.frequency),
        paths=_flow([path if "://" in path else str(Path(path).expanduser().absolute()) for path in paths]),
        variables=_flow(names(roles.varying + roles.static)),
        member="" if member is None else f"\n  member: {member}",
        train=_flow(list(map(format_time, dataset.training.times[[0, -1]]))),
        validation=_flow(list(map(format_time, dataset.validation.times[[0, -1]]))),
        device=device,
        embedding=_embedding(source.grid, _TOKENS[device]),
        width=width,
        depth=12 if on_gpu else 4,
        heads=width // (64 if on_gpu else 32),
        window="" if on_gpu else ", mlp_ratio: 2, tile: 4, halo: 2",
        head="patch" if source.grid.is_regular else "graph",
        anomalies=_flow([name for name in names(roles.prognostic) if name in ("2t", "msl")]),
        timesteps=_flow(list(map(format_duration, _timesteps(dataset)))),
        budget="1h" if on_gpu else "10m",
        loss="{mse: 1, gradient: 0.5}" if source.grid.is_regular else "mse",
        learning_rate=0.001 if on_gpu else 0.004,
    )
    with staged_outputs([out, schema], overwrite) as drafts:
        drafts[out].write_text(text, "utf-8")
        drafts[schema].write_text(json.dumps(json_schema(), indent=1), "utf-8")


def _flow(items: Sequence[str]) -> str:
    return yaml.safe_dump(list(items), default_flow_style=True, width=math.inf, allow_unicode=True).strip()


def _embedding(grid: Grid, tokens: int) -> str:
    if not grid.is_regular:
        return "graph"
    return f"{{name: patch, size: {max(2, round(math.sqrt(grid.size / tokens)))}}}"


def _timesteps(dataset: Dataset) -> list[timedelta]:
    """The data's own interval, and the usual steps that it can teach."""
    frequency = dataset.frequency
    usual = (frequency, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
    steps = sorted({step for step in usual if not step % frequency and step <= dataset.training.longest})
    if not steps or dataset.validation.longest < frequency:
        raise TcwError("The data has too few consecutive times to train on. `tcw inspect` lists its gaps.")
    return steps
