"""Components by name, through entry points. Each is imported only when it is named."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, get_args

from tcw_plugin.base.errors import TcwError, listing, suggestion
from tcw_plugin.base.options import Options
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.contracts import Backbone, Component, Conditioner, Embedding, Head, Layout

KINDS: dict[str, type[Component]] = {
    "embedding": Embedding,
    "conditioner": Conditioner,
    "backbone": Backbone,
    "head": Head,
}


@dataclass(frozen=True)
class Choice:
    """A component as a config names it, with its validated options."""

    name: str
    package: str
    component: Any  # a subclass of its kind's contract
    options: Options

    def as_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.options.model_dump(mode="json")}

    def check_grid(self, grid: Grid) -> None:
        try:
            self.component.check_grid(self.options, grid)
        except TcwError as error:
            raise TcwError(f"The component '{self.name}' does not fit data on {grid}. {error}") from None


@cache
def registered(kind: str) -> tuple[EntryPoint, ...]:
    return tuple(sorted(entry_points(group=f"tcw.{kind}s"), key=lambda entry: (entry.name, package_of(entry))))


def package_of(entry: EntryPoint) -> str:
    """Spelt as package indexes do, because checkpoints record it and build tools differ."""
    return re.sub(r"[-_.]+", "-", entry.dist.name).lower() if entry.dist else entry.module


def contract_fault(kind: str, component: Any) -> str | None:
    """How a class breaks its kind's contract, as far as shows without building it."""
    contract = KINDS[kind]
    if not _is_subclass(component, contract):
        return f"is not a subclass of tcw_plugin.model.contracts.{contract.__name__}"
    if inspect.isabstract(component):
        return f"does not define {listing(sorted(component.__abstractmethods__))}"
    if not _is_subclass(component.Options, contract.Options):
        return f"has Options that are not a subclass of {contract.Options.__module__}.{contract.Options.__name__}"
    if "name" in component.Options.model_fields:
        return "has an option called `name`, which configs use to choose the component"
    if contract is Embedding and getattr(component, "layout", None) not in get_args(Layout):
        return f"does not set `layout` to one of: {listing(get_args(Layout))}"
    return None


def load_component(kind: str, entry: EntryPoint) -> type[Component]:
    rivals = [package_of(other) for other in registered(kind) if other.name == entry.name]
    if len(rivals) > 1:
        raise TcwError(
            f"The {kind} '{entry.name}' is registered by several packages: {listing(rivals)}. Uninstall one."
        )
    described = f"The {kind} '{entry.name}' of the package {package_of(entry)}"
    fix = f"Repair or update that package, or choose another {kind}."
    try:
        component = entry.load()
    except (Exception, SystemExit) as error:  # a stranger's code can fail in any way
        raise TcwError(f"{described} failed to load ({type(error).__name__}: {error}). {fix}") from error
    if fault := contract_fault(kind, component):
        raise TcwError(f"{described} {fault}. {fix}")
    return component


def choose(kind: str, section: Choice | str | Mapping[str, Any], default: str) -> Choice:
    """Resolve a config section: a name, or `{name: ..., option: ...}`."""
    if isinstance(section, Choice):
        return section
    given = dict(section) if isinstance(section, Mapping) else {"name": section or "none"}
    name = str(given.pop("name", default))
    entries = {entry.name: entry for entry in registered(kind)}
    if name not in entries:
        raise TcwError(f"No {kind} is named '{name}'. {suggestion(name, entries)}")
    component = load_component(kind, entries[name])
    return Choice(name, package_of(entries[name]), component, component.Options.model_validate(given))


def _is_subclass(candidate: Any, base: type) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, base)
