"""A config's `kwargs` as the arguments that a constructor's signature calls for."""

import inspect
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.config import references
from rlcli.errors import InputError, suggest

_WORDS_FOR_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CONTAINERS: dict[str, Any] = {
    "list": list,
    "sequence": list,
    "tuple": tuple,
    "set": set,
    "ndarray": np.array,
}


def _types_of(parameter: inspect.Parameter | None, registered: Any) -> list[str]:
    """The names of the types that a parameter's annotation and defaults show, outermost first."""
    shown = [type(registered).__name__]
    if parameter and parameter.annotation is not parameter.empty:
        shown.insert(0, inspect.formatannotation(parameter.annotation))
    if parameter and parameter.default is not parameter.empty:
        shown.append(type(parameter.default).__name__)
    names = re.findall(r"\w+", " ".join(shown).lower())
    return [name for name in names if name not in ("none", "nonetype", "optional", "union", "any")]


def _as_containers(value: Any, kinds: list[Any]) -> Any:
    """YAML has only lists. `kinds` holds what each depth of them should be."""
    if not (kinds and isinstance(value, list)):
        return value
    if kinds[0] is np.array:
        return np.array(value)
    return kinds[0](_as_containers(part, kinds[1:] or kinds) for part in value)


def _as_meant(value: Any, types: list[str], key: str) -> Any:
    """`no` is false unless the parameter takes text, `1e3` is whole if it takes an int, and so on."""
    if isinstance(value, str):
        word = value.lower()
        if word in _WORDS_FOR_TRUTH and ("bool" in types or (not types and word not in ("on", "off"))):
            return _WORDS_FOR_TRUTH[word]
        if set(types) == {"bool"}:
            raise InputError(f"{key} is '{value}': should be true or false.")
        if "path" in types and "str" not in types:
            return Path(value)
    if "int" in types and isinstance(value, float) and value.is_integer():
        return int(value)
    return _as_containers(value, [_CONTAINERS[name] for name in types if name in _CONTAINERS])


def _located(value: Any) -> Any:
    """On a cluster's worker, a data file is where its copy was put."""
    if isinstance(value, dict):
        return {key: _located(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_located, value))
    if isinstance(value, str) and references.SHIPPED in os.environ and references.is_absolute(value):
        return str(copy) if os.path.exists(copy := references.located(value)) else value
    return value


def typed(
    given: dict[str, Any], function: Any, key: str, registered: dict[str, Any] | None = None, skip: int = 0
) -> dict[str, Any]:
    """`given`, checked against a signature and read as its types call for, over the `registered` kwargs."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # a compiled class need not have a signature
        parameters = [inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)]
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    kwargs = (registered := registered or {}) | given
    unknown = [name for name in kwargs if name not in named]
    if unknown and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        advice = suggest(unknown[0], named) if named else "It takes none."
        raise InputError(f"{key}: unknown key '{unknown[0]}'. {advice}")
    if missing := [name for name, p in named.items() if p.default is p.empty and name not in kwargs]:
        raise InputError(f"{key} needs {', '.join(missing)}.")
    return registered | {
        name: _as_meant(value, _types_of(named.get(name), registered.get(name)), f"{key}.{name}")
        for name, value in _located(given).items()
    }
