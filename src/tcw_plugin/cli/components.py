"""`tcw components`"""

import inspect
import json

from tcw_plugin.base.errors import TcwError


def components() -> None:
    """List the registered components, their packages and their options."""
    from tcw_plugin.model.registry import KINDS, load_component, package_of, registered

    for kind in KINDS:
        print(f"tcw.{kind}s")
        for entry in registered(kind):
            try:
                component = load_component(kind, entry)
            except TcwError as error:
                print(f"  {entry.name} ({package_of(entry)}): unusable. {error}")
                continue
            summary = inspect.cleandoc(component.__doc__ or "").partition("\n")[0]
            print(f"  {entry.name} ({package_of(entry)}): {summary}")
            defaults = component.Options.model_construct().model_dump(mode="json")
            for name, field in component.Options.model_fields.items():
                default = json.dumps(defaults[name]).strip('"') if name in defaults else "(required)"
                print(f"      {f'{name}: {default}':<26}{field.description or ''}".rstrip())
