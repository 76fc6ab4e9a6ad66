"""A draft into a validated config, or into errors that name the file, line, key and fix."""

import re
import reprlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from rlcli.config import references
from rlcli.config.reader import Key
from rlcli.config.schema import DEFAULT_STEPS, AgentSettings, Config
from rlcli.config.sources import Draft
from rlcli.errors import InputError, suggest

# An agent's name as typed -> its proper name and its schema.
SchemaLookup = Callable[[str], tuple[str, type[AgentSettings]]]

_MOST_PROBLEMS = 8
_WHOLE = "should be a whole number, such as 50000 or 5e4"
_NUMBER = "should be a number, such as 0.001 or 1e-3"
_PLAINER = {  # by pydantic's type of error
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), _WHOLE),
    **dict.fromkeys(("float_type", "float_parsing"), _NUMBER),
    **dict.fromkeys(("bool_type", "bool_parsing"), "should be true or false"),
    **dict.fromkeys(("dict_type", "model_type"), "should be a mapping, as in {key: value}"),
    "list_type": "should be a list in square brackets, with commas between its items",
    "string_type": "should be text",
}
_EXAMPLES: dict[Key, str] = {
    ("env",): "env: CartPole-v1",
    ("env", "id"): "id: CartPole-v1",
    ("agent",): "agent: dqn",
    ("agent", "name"): "name: dqn",
}
_OTHER_LIBRARIES_KEYS = {
    "learning_rate": "lr",
    "alpha": "lr",
    "discount": "gamma",
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "n_envs": "num_envs",
    "n_steps": "rollout_steps",
    "ent_coef": "entropy",
    "train_freq": "train_every",
    "gradient_steps": "updates",
    "target_update_interval": "target_every",
    "net_arch": "hidden",
    "lambda": "trace_lambda",
}


@cache
def config_schema(agent: type[AgentSettings]) -> type[Config]:
    """The schema of a whole config for one agent."""
    return create_model("Config", __base__=Config, agent=(agent, Config.model_fields["agent"]))


def validate(draft: Draft, lookup: SchemaLookup) -> Config:
    draft.anchor_paths()
    values = dict(draft.values)
    if isinstance(values.get("python_path"), str):
        references.search_in(references.located(values["python_path"]))
    schema = Config
    agent = AgentSettings.as_mapping(values.get("agent"))
    if isinstance(agent.get("name"), str):
        try:
            name, agent_schema = lookup(agent["name"])
        except InputError as error:
            raise InputError(f"{draft.place(('agent', 'name'))}: {error}") from None
        schema, values["agent"] = config_schema(agent_schema), agent | {"name": name}
    elif agent:
        values["agent"] = {key: value for key, value in agent.items() if key == "name"}
    try:
        # Schedules need the run's length, which is known to be valid only after a first pass.
        steps = values.get("steps", DEFAULT_STEPS)
        context = {"steps": steps if type(steps) is int and 0 < steps < 2**63 else 1, "num_envs": 1}
        config = schema.model_validate(values, context=context)
        if context != (actual := {"steps": config.steps, "num_envs": config.env.num_envs}):
            config = schema.model_validate(values, context=actual)
    except ValidationError as error:
        problems: dict[Key, str] = {}
        for detail in error.errors()[:_MOST_PROBLEMS]:
            problems.setdefault(*_explain(detail, schema, draft))  # a union fails once for each branch
        raise InputError("\n".join(problems.values())) from None
    return _with_intervals(config)


def _with_intervals(config: Config) -> Config:
    """Fix the `auto` intervals, so that extending the run does not move them."""
    changes: dict[str, Any] = {}
    if config.eval.every == "auto":
        changes["eval"] = config.eval.model_copy(update={"every": max(10_000, config.steps // 10)})
    if config.log.every == "auto":
        changes["log"] = config.log.model_copy(update={"every": max(100, config.steps // 100)})
    return config.model_copy(update=changes)


def nested_schema(annotation: Any) -> type[BaseModel] | None:
    """The settings class inside a field's type, if there is one."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(nested_schema, get_args(annotation))), None)


def _keys(schema: type[BaseModel], prefix: Key = ()) -> Iterator[Key]:
    for name, field in schema.model_fields.items():
        yield (*prefix, name)
        if inner := nested_schema(field.annotation):
            yield from _keys(inner, (*prefix, name))


def _dotted(key: Key) -> str:
    return ".".join(map(str, key))


def _advice_for_unknown(key: Key, known: list[Key]) -> str:
    *parents, typed = (part for part in key if isinstance(part, str))
    meant = _OTHER_LIBRARIES_KEYS.get(typed, typed)
    if elsewhere := [other for other in known if other[-1] == meant]:
        return f"Did you mean '{_dotted(min(elsewhere, key=len))}'?"
    advice = suggest(typed, [str(other[-1]) for other in known if list(other[:-1]) == parents])
    if "." in typed:
        return "In a file, nest the keys; dots are for overrides."
    return advice if advice.endswith("?") or parents != ["env"] else f"{advice} Others go under env.kwargs."


def _explain(detail: ErrorDetails, schema: type[Config], draft: Draft) -> tuple[Key, str]:
    key, value, known = tuple(detail["loc"]), detail["input"], list(_keys(schema))
    if detail["type"] == "extra_forbidden":
        return key, f"{draft.place(key)}: unknown key '{_dotted(key)}'. {_advice_for_unknown(key, known)}"
    if detail["type"] == "missing":
        example = f", as in '{_EXAMPLES[key]}'" if key in _EXAMPLES else ""
        return key, f"{draft.place(key)}: '{_dotted(key)}' is required{example}."
    if key[:-1] in known and "kwargs" not in key and key not in known and isinstance(key[-1], str):
        key = key[:-1]  # the name of one branch of a union
    if key[-1:] in (("start",), ("end",)) and key not in draft.places and key[:-1] in draft.places:
        key = key[:-1]  # a constant given in place of a schedule
    problem = _PLAINER.get(detail["type"]) or re.sub(r"^(Value error,|Input) ", "", detail["msg"]).rstrip(".")
    problem += "" if problem.endswith("?") else "."
    if detail["type"] == "literal_error":
        advice = suggest(value, re.findall(r"'([^']*)'", detail["msg"]))
        problem += f" {advice}" if advice.endswith("?") else ""
    if key[-2:] == ("network", "name") and isinstance(value, list):
        key, problem = key[:-1], "give the layers' widths as {hidden: [64, 64]}."
    given = "" if isinstance(value, dict) else " is empty" if value is None else f" is {reprlib.repr(value)}"
    return key, f"{draft.place(key)}: {_dotted(key)}{given}: {problem}"
