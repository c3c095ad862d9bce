"""YAML text to plain values, with the line of each key."""

import re
from typing import Any

import yaml

from tcw_plugin.base.errors import TcwError

Key = tuple[str | int, ...]

MOST_BYTES = 256 * 1024
_MOST_VALUES = 20_000  # with aliases written out
_DEEPEST = 20


class _Loader(yaml.SafeLoader):
    """YAML 1.2's scalars. Version 1.1 reads `1e-3` as text, `06` as octal, `6:00` as 360 and `no` as false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own design)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.?(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(text: bytes | str, origin: str) -> tuple[Any, dict[Key, int]]:
    if len(text) > MOST_BYTES:
        raise TcwError(f"{origin} is larger than the limit of {MOST_BYTES // 1024} KiB for a config.")
    lines: dict[Key, int] = {}
    try:
        # PyYAML takes seconds to get as far as refusing a run of brackets.
        if re.search(r"(?:[\[{]\s*){100}", text if isinstance(text, str) else text.decode("latin-1")):
            raise RecursionError
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None, lines
        _walk(root, (), lines, origin)
        return loader.construct_document(root), lines
    except RecursionError:
        raise TcwError(f"{origin} is nested deeper than the limit of {_DEEPEST} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise TcwError(f"{origin}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise TcwError(f"{origin} is not YAML text in UTF-8: {str(error).splitlines()[0]}.") from None


def _walk(node: yaml.Node, key: Key, lines: dict[Key, int], origin: str) -> None:
    """Note each key's line, and refuse repeats and excess before anything is built."""
    if len(key) > _DEEPEST:
        raise RecursionError
    children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(name.value, name, value) for name, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, value, value) for index, value in enumerate(node.value)]
    for name, marked, value in children:
        line = marked.start_mark.line + 1
        if isinstance(name, list):
            raise TcwError(f"{origin}, line {line}: a key must be plain text.")
        if (*key, name) in lines:
            raise TcwError(f"{origin}, line {line}: '{name}' is given twice, first on line {lines[*key, name]}.")
        lines[*key, name] = line
        if len(lines) > _MOST_VALUES:
            raise TcwError(f"{origin} expands to more than the limit of {_MOST_VALUES} values.")
        _walk(value, (*key, name), lines, origin)
