"""Components by name, through entry points. Each is imported only when it is named."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from tcw_plugin.base.errors import TcwError, listing, suggestion
from tcw_plugin.base.options import Options
from tcw_plugin.model.contracts import Backbone, Component, Conditioner, Embedding, Head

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


@cache
def registered(kind: str) -> tuple[EntryPoint, ...]:
    return tuple(sorted(entry_points(group=f"tcw.{kind}s"), key=lambda entry: entry.name))


def package_of(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def load_component(kind: str, entry: EntryPoint) -> type[Component]:
    described = f"The {kind} '{entry.name}' of the package {package_of(entry)}"
    try:
        component = entry.load()
    except Exception as error:  # a stranger's code can fail in any way
        raise TcwError(f"{described} failed to load: {type(error).__name__}: {error}") from error
    if not (isinstance(component, type) and issubclass(component, KINDS[kind])):
        raise TcwError(f"{described} is not a subclass of tcw_plugin.model.contracts.{KINDS[kind].__name__}.")
    return component


def choose(kind: str, section: Choice | str | Mapping[str, Any], default: str) -> Choice:
    """Resolve a config section: a name, or `{name: ..., option: ...}`."""
    if isinstance(section, Choice):
        return section
    given = dict(section) if isinstance(section, Mapping) else {"name": section or "none"}
    name = str(given.pop("name", default))
    entries = [entry for entry in registered(kind) if entry.name == name]
    if not entries:
        raise TcwError(f"No {kind} is named '{name}'. {suggestion(name, {e.name for e in registered(kind)})}")
    if len(entries) > 1:
        packages = listing(sorted(map(package_of, entries)))
        raise TcwError(f"The {kind} '{name}' is registered by several packages: {packages}. Uninstall one.")
    component = load_component(kind, entries[0])
    return Choice(name, package_of(entries[0]), component, component.Options.model_validate(given))
