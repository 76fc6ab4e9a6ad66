"""The settings described from their one schema: for an editor, in a new config, and in the docs."""

import inspect
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from rlcli.config import reader
from rlcli.config.base import Pluggable, Schedule, Settings
from rlcli.config.schema import AgentSettings, Config, WrapperSettings
from rlcli.config.validation import nested_schema

Json = dict[str, Any]

_REFERENCE = {"type": "string", "pattern": ":"}
_COMMENT_COLUMN = 32
_KINDS = {
    "integer": "whole number",
    "boolean": "true, false",
    "string": "text",
    "array": "list",
    "object": "mapping",
}
_LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}


class _WithShorthands(GenerateJsonSchema):
    """Admits what `Settings` reads: a bare name, a number for a schedule, and a key with nothing under it."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        mapping, model = super().model_schema(schema), schema["cls"]
        keys = mapping["properties"]
        for key in keys.values():
            if key.get("default") in ([], {}) and "type" in key:
                key["type"] = [key["type"], "null"]
        if issubclass(model, Schedule):  # a key's own default supplies what is left out
            return {"anyOf": [{"type": "number", "minimum": 0}, mapping | {"required": []}]}
        if issubclass(model, Pluggable):
            keys["name"]["anyOf"] = [{"enum": list(model.built_in)}, _REFERENCE]
        if model is Config or issubclass(model, AgentSettings):
            return mapping
        forms = [mapping] + ([] if mapping.get("required") else [{"type": "null"}])
        if bare := getattr(model, "bare", None):
            forms.append({word: rule for word, rule in keys[bare].items() if word != "default"})
        if model is WrapperSettings:  # Name: {key: value}
            forms.append({"type": "object", "minProperties": 1, "maxProperties": 1})
        return {"anyOf": forms}


def json_schema(agents: Mapping[str, type[AgentSettings]]) -> Json:
    """Of a whole config. The agent's name decides which keys it takes."""
    models: list[Any] = [(model, "validation") for model in (Config, *agents.values())]
    links, found = models_json_schema(models, schema_generator=_WithShorthands)
    root = found["$defs"].pop("Config")
    name = {"anyOf": [{"enum": list(agents)}, _REFERENCE]}
    root["properties"]["agent"] = {
        "description": Config.model_fields["agent"].description,
        "anyOf": [name, {"type": "object", "required": ["name"], "properties": {"name": name}}],
        "allOf": [
            {
                "if": {"type": "object", "required": ["name"], "properties": {"name": {"const": agent}}},
                "then": links[model, "validation"],
            }
            for agent, model in agents.items()
        ],
    }
    return {"$schema": GenerateJsonSchema.schema_dialect, **root, "title": "rlcli config", **found}


def _inline(value: Any) -> str:
    """YAML on one line. JSON is the fallback for text that plain YAML would have read as something else."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf
    )
    is_faithful = text.count("\n") == 1 and reader.parse(text, "config")[0] == [value]
    return text.strip()[1:-1] if is_faithful else json.dumps(value)


def _lines(
    settings: BaseModel, given: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, str | None]]:
    """Each key's line and its description. What is worked out from other keys stays open, as written."""
    plain, indent = settings.model_dump(mode="json"), "  " * prefix.count(".")
    for key, field in type(settings).model_fields.items():
        value = getattr(settings, key)
        if isinstance(value, Settings) and not isinstance(value, Schedule):
            yield f"{indent}{key}:", field.description
            yield from _lines(value, given, f"{prefix}{key}.")
        elif key in plain:
            is_open = field.default == "auto" or (
                isinstance(value, Schedule) and isinstance(field.default, dict)
            )
            shown = given.get(f"{prefix}{key}", field.default if is_open else plain[key])
            yield f"{indent}{key}: {_inline(shown)}", field.description


def template(config: Config, given: Mapping[str, Any]) -> str:
    """`config` as YAML with a comment on every key. `given` replaces values, by dotted key."""
    lines = [
        "# Only env.id and agent.name are required. Every other value here is its default.",
        "# Override any of them on the command line: rlcli train THIS_FILE agent.gamma=0.9",
    ]
    for line, description in _lines(config, given):
        lines += [""] * (not line.startswith(" ") and (line.endswith(":") or lines[-1].startswith(" ")))
        lines.append(f"{line:{_COMMENT_COLUMN}}  # {' '.join(description.split())}" if description else line)
    return "\n".join(lines) + "\n"


def _takes(rule: Json) -> str:
    if "anyOf" in rule:
        return ", ".join(map(_takes, rule["anyOf"]))
    if "$ref" in rule:
        name = rule["$ref"].rpartition("/")[2].removesuffix("Settings").lower()
        return f"[{name}](#{name})"
    if "enum" in rule or "const" in rule:
        return ", ".join(map(_inline, rule.get("enum") or [rule["const"]]))
    limits = [f"{sign} {rule[word]:,}" for word, sign in _LIMITS.items() if rule.get(word, 1e9) < 1e9]
    items = f" of {_takes(rule['items'])}" if "$ref" in rule.get("items", {}) else ""
    return f"{_KINDS.get(rule['type'], rule['type'])}{items} {' and '.join(limits)}".strip()


def _section(title: str, model: type[BaseModel], about: str) -> str:
    schema = model.model_json_schema()["properties"]
    rows = [
        f"| `{key}` | {'required' if field.is_required() else f'`{_inline(field.default)}`'} "
        f"| {_takes(schema[key])} | {field.description or ''} |"
        for key, field in model.model_fields.items()
    ]
    head = ["| key | default | takes | meaning |", "| --- | --- | --- | --- |"]
    return "\n".join([f"## {title}", "", *([about, ""] if about else []), *head, *rows])


def markdown(agents: Mapping[str, tuple[type[AgentSettings], str]]) -> str:
    """A table for the top level, for each agent (given with a line about it), and for each nested mapping."""
    sections: list[tuple[str, type[BaseModel], str]] = [("Top level", Config, "")]
    seen: set[type[BaseModel]] = set()
    for _, outer, _ in sections:  # it grows
        waiting: list[tuple[str, type[BaseModel], str]] = []
        for field in outer.model_fields.values():
            if (model := nested_schema(field.annotation)) and model not in seen:
                seen.add(model)
                about = inspect.cleandoc(model.__doc__ or "") if model is Schedule else ""
                if model is AgentSettings:
                    waiting = [(name, *described) for name, described in agents.items()]
                    links = ", ".join(f"[{name}](#{name})" for name in agents)
                    about = f"Every agent has these keys. Each adds its own: {links}."
                elif bare := getattr(model, "bare", None):
                    about = f"A name in place of the mapping sets `{bare}`."
                sections.append((model.__name__.removesuffix("Settings").lower(), model, about))
        sections += waiting
    return "\n\n".join(_section(*section) for section in sections) + "\n"
