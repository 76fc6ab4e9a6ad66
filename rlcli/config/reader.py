"""YAML text into plain values, read as people mean it and within safe limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rlcli.config.secrets import Secret
from rlcli.errors import InputError

MAX_BYTES = 1_000_000  # of the file, and of its text with every alias expanded
MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted with every alias expanded

Key = tuple[str | int, ...]

# YAML 1.2's scalars, with Python's None and 1_000: `1e-3` is a number; `no`, `1:30` and dates are text.
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)"
    r"|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
_TAG = "tag:yaml.org,2002:"
_FIXES = {
    "'\\t'": "Use spaces, not tabs",
    "'`'": "Remove the ``` lines that came with pasting",
    "mapping values are not allowed": "Check the indentation, and the colon of the line above",
    "expected <block end>": "Keys of one mapping must be indented alike",
    "could not find expected ':'": "Write each key as 'key: value', with a space after the colon",
}
_PLAIN_TAGS = {_TAG + name for name in (*_SCALARS, "str", "seq", "map")}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)
_Dumper.add_representer(Secret, lambda dumper, secret: dumper.represent_str(str(secret)))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def _walk(node: yaml.Node, key: Key = ()) -> Iterator[tuple[Key, yaml.Node]]:
    """Each node with its key, a mapping's name before its value. Refuses duplicates, odd types and depth."""

    def refuse(problem: str, at: yaml.Node) -> yaml.MarkedYAMLError:
        return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)

    if len(key) > MAX_DEPTH:
        raise refuse(f"values are nested more than {MAX_DEPTH} deep", node)
    if node.tag not in _PLAIN_TAGS:
        raise refuse(f"the tag {node.tag} is not allowed; use numbers, text, lists and mappings", node)
    yield key, node
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield from _walk(item, (*key, index))
    elif isinstance(node, yaml.MappingNode):
        first_lines: dict[str, int] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode) or name.tag not in _PLAIN_TAGS:
                raise refuse("a key must be a plain name", name)
            if name.value in first_lines:
                raise refuse(f"duplicate key '{name.value}' (first on line {first_lines[name.value]})", name)
            first_lines[name.value] = name.start_mark.line + 1
            yield (*key, name.value), name
            yield from _walk(item, (*key, name.value))


def parse(text: str | bytes, source: str) -> tuple[Any, dict[Key, int]]:
    """The value that `text` holds and the line of each key. `source` names the text in errors."""
    if len(text.encode(errors="replace") if isinstance(text, str) else text) > MAX_BYTES:
        raise InputError(f"{source} is larger than {MAX_BYTES:,} bytes, the limit for a config.")
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None, {}
        lines: dict[Key, int] = {}
        size = 0
        for key, node in _walk(root):
            lines.setdefault(key, node.start_mark.line + 1)
            size += len(node.value)
            if len(lines) > MAX_VALUES or size > MAX_BYTES:
                limit = f"{MAX_BYTES:,} characters" if size > MAX_BYTES else f"{MAX_VALUES:,} values"
                raise InputError(f"it holds more than {limit} once its aliases are expanded")
        del lines[()]
        return loader.construct_document(root), lines
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        advice = next((f". {fix}" for symptom, fix in _FIXES.items() if symptom in problem), "")
        if "\xa0" in (text if isinstance(text, str) else text.decode(errors="replace")):
            advice = ". It holds no-break spaces, as pasted text can: retype them"
        raise InputError(f"{source}{where}: {problem}{advice}.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{source}: {error.reason} at position {error.position}. Save it as UTF-8."
        ) from None
    except RecursionError:
        raise InputError(f"{source}: values are nested more than {MAX_DEPTH} deep.") from None
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"{source}: {error}.") from None


def read(path: Path) -> tuple[Any, dict[Key, int]]:
    """`parse` for a file."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return parse(text, str(path))


def dump(value: Any) -> str:
    """YAML that `parse` reads back as `value`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
