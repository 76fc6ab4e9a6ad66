"""A draft into a validated config, or into errors that name the file, line, key and fix."""

import re
import reprlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, get_args

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import ErrorDetails

from rlcli.config import references
from rlcli.config.base import MAX_COUNT, Horizon, Settings
from rlcli.config.reader import Key
from rlcli.config.schema import DEFAULT_STEPS, AgentSettings, Config, EnvSettings
from rlcli.config.sources import Draft, laid_over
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
def config_schema(agent: type[AgentSettings], only: tuple[str, ...] = ()) -> type[BaseModel]:
    """The schema of a whole config for one agent, or of `only` these of its keys."""
    fields: dict[str, Any] = {
        key: (agent if key == "agent" else field.annotation, field)
        for key, field in Config.model_fields.items()
        if key in (only or ("agent",))
    }
    return create_model("Config", __base__=Settings if only else Config, **fields)


def validate(draft: Draft, lookup: SchemaLookup) -> Config:
    stop = draft.values.get("stop")
    if isinstance(stop, dict) and (stop.get("seconds") or stop.get("pace")):
        draft.values.setdefault("steps", MAX_COUNT)
    config: Config = _validated(draft, lookup, ())
    return config


def validate_sections(draft: Draft, lookup: SchemaLookup) -> Any:
    """Just the keys that the draft has, as acting needs no environment and an environment no agent."""
    return _validated(draft, lookup, tuple(draft.values))


def evaluation_env(env: EnvSettings, changes: dict[str, Any], draft: Draft) -> EnvSettings:
    """`env` with `eval.env`'s changes laid over it."""
    values = laid_over(env.model_dump(), changes)
    try:
        return EnvSettings.model_validate(values)
    except ValidationError as error:
        places = {key[1:]: place for key, place in draft.places.items() if key[:2] == ("eval", "env")}
        within = Draft({}, origin=draft.place(("eval", "env")), places=places)
        details = (detail | {"loc": ("env", *detail["loc"])} for detail in error.errors())
        raise InputError(f"In eval.env, {_problems(details, Config, within)}") from None


def _validated(draft: Draft, lookup: SchemaLookup, only: tuple[str, ...]) -> Any:
    draft.anchor_paths()
    values = dict(draft.values)
    if isinstance(values.get("python_path"), str):
        references.search_in(references.located(values["python_path"]))
    agent, agent_schema = AgentSettings.as_mapping(values.get("agent")), AgentSettings
    if isinstance(agent.get("name"), str):
        try:
            name, agent_schema = lookup(agent["name"])
        except InputError as error:
            raise InputError(f"{draft.place(('agent', 'name'))}: {error}") from None
        values["agent"] = agent | {"name": name}
    elif agent:
        values["agent"] = {key: value for key, value in agent.items() if key == "name"}
    schema = config_schema(agent_schema, only)

    def sized_for(steps: int, num_envs: int) -> Any:
        return schema.model_validate(
            values, context={"steps": steps, "num_envs": num_envs, "horizon": Horizon(steps)}
        )

    try:
        # Defaults follow the run's length and copies, which are known to be valid only after a first pass.
        config = sized_for(DEFAULT_STEPS, 1)
        return sized_for(getattr(config, "steps", 1), config.env.num_envs if "env" in values else 1)
    except ValidationError as error:
        raise InputError(_problems(error.errors(), schema, draft)) from None


def _problems(details: Iterable[Any], schema: type[BaseModel], draft: Draft) -> str:
    problems: dict[Key, str] = {}
    for detail in islice(details, _MOST_PROBLEMS):
        problems.setdefault(*_explain(detail, schema, draft))  # a union fails once for each branch
    return "\n".join(problems.values())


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
    if (*parents, typed) == ("agent", "memory"):
        return "This agent has no memory. ppo, actor-critic and reinforce have."
    meant = _OTHER_LIBRARIES_KEYS.get(typed, typed)
    if elsewhere := [other for other in known if other[-1] == meant]:
        return f"Did you mean '{_dotted(min(elsewhere, key=len))}'?"
    advice = suggest(typed, [str(other[-1]) for other in known if list(other[:-1]) == parents])
    if "." in typed:
        return "In a file, nest the keys; dots are for overrides."
    return advice if advice.endswith("?") or parents != ["env"] else f"{advice} Others go under env.kwargs."


def _explain(detail: ErrorDetails, schema: type[BaseModel], draft: Draft) -> tuple[Key, str]:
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
