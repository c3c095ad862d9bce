"""A JSON Schema of the config, with the options of every installed component, for editors' completion."""

from contextlib import suppress
from typing import Any

from tcw_plugin.base.errors import TcwError
from tcw_plugin.config.schema import Config
from tcw_plugin.model.registry import KINDS, load_component, registered


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    for kind in KINDS:
        forms: list[dict[str, Any]] = [{"enum": [entry.name for entry in registered(kind)]}]
        for entry in registered(kind):
            with suppress(TcwError):  # a broken plugin fails only when it is named
                options = load_component(kind, entry).Options.model_json_schema()
                schema["$defs"] |= options.pop("$defs", {})
                forms.append(options | {"properties": {"name": {"const": entry.name}, **options["properties"]}})
        schema["$defs"]["ModelOptions"]["properties"][kind] = {"anyOf": forms}
    return schema
