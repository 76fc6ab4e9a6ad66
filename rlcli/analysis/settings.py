"""Which settings make two runs the same experiment, the same task or the same method."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from rlcli import text
from rlcli.config import secrets
from rlcli.config.base import MAX_COUNT
from rlcli.config.schema import Config, Prediction
from rlcli.config.sources import environments_in, without_places
from rlcli.store.format_1.figures import auto_eval_every

Settings = dict[str, Any]  # by dotted key

CAP = "eval.max_steps"
START = "start_from"
DIGEST_LETTERS = 12
FILES = "files"  # env.files.NAME and agent.files.NAME hold a digest of that file of the user's

_NO_EFFECT_ON_RESULTS = {"seed", "checkpoint", "log", "threads"}
_NO_EFFECT_ON_TASK = {"env.num_envs", "env.subprocess"}
_SCHEDULE = {"start", "end", "steps", "fraction"}


def json_safe(value: Any) -> Any:
    """`value` with text for what JSON cannot hold: other kinds of key, infinity and NaN."""
    if isinstance(value, dict):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _flatten(mapping: dict[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in mapping.items():
        if isinstance(value, dict) and not (value and value.keys() <= _SCHEDULE and "start" in value):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _with_defaults(values: dict[str, Any], section: type[BaseModel]) -> dict[str, Any]:
    """A run stored before a key existed has that key's default."""
    filled = dict(values)
    for key, field in section.model_fields.items():
        if not field.is_required():
            filled.setdefault(key, field.default)
        inner = field.annotation
        if isinstance(filled.get(key), dict) and isinstance(inner, type) and issubclass(inner, BaseModel):
            filled[key] = _with_defaults(filled[key], inner)
    return filled


def _in_steps(value: Any, total: int) -> Any:
    """A schedule that lasts a share of the run is the same as one that lasts that many steps."""
    if isinstance(value, dict) and value.keys() == {"start", "end", "fraction"} and total != MAX_COUNT:
        with suppress(TypeError, ValueError, OverflowError):
            steps = max(1, round(float(total) * value["fraction"]))
            return {"start": value["start"], "end": value["end"], "steps": steps}
    return value


def experiment_settings(config: dict[str, Any]) -> Settings:
    """All that can change a run's results, but for its seed."""
    config = _with_defaults(config, Config)
    for holder, key in environments_in(config):  # format 1 stored them
        holder[key] = secrets.hidden(holder[key])
    if isinstance(stop := config["stop"], dict):  # a recorded pace stands for the budget, and differs by seed
        config["stop"] = stop | {"pace": None}
    flat = _flatten(json_safe({key: config[key] for key in config if key not in _NO_EFFECT_ON_RESULTS}))
    if isinstance(total := config["steps"], int) and flat.get("eval.every") == auto_eval_every(total):
        flat["eval.every"] = "auto"
    if total == MAX_COUNT:  # the clock ends the run
        flat["steps"] = None
    # An agent's key that is null is the same as none, as in a run stored before the key existed.
    kept = (key for key in flat if flat[key] is not None or not key.startswith("agent."))
    return {key: _in_steps(flat[key], total) for key in kept}


def is_prediction(settings: Settings) -> bool:
    """Whether the run learns the values of a fixed policy."""
    agent = {key.removeprefix("agent."): value for key, value in agent_settings(settings).items()}
    return Prediction.of(agent) is not None


def task_settings(settings: Settings) -> Settings:
    """What two runs must share for their scores to be on one scale."""
    prefixes = ("env.", CAP, *(("agent.policy", "agent.gamma") if is_prediction(settings) else ()))
    task = {key: settings[key] for key in settings if key.startswith(prefixes)}
    task |= {key.removeprefix("eval."): settings[key] for key in settings if key.startswith("eval.env.")}
    module, is_imported, _ = str(task.get("env.id")).rpartition(":")
    if is_imported and not module.endswith(".py"):  # two folders may hold different modules of one name
        task["python_path"] = settings.get("python_path")
    return {key: task[key] for key in task if key not in _NO_EFFECT_ON_TASK}


def tested_on(settings: Settings, env: dict[str, Any], files: dict[str, str]) -> Settings:
    """The task of a run that was scored afresh on `env`, whatever it trained on."""
    placeless = without_places(env) | ({} if files else {"id": env["id"]})
    versions = {name: digest[:DIGEST_LETTERS] for name, digest in files.items()}
    return task_settings(
        agent_settings(settings) | _flatten({"env": json_safe(placeless) | {FILES: versions}})
    )


def agent_settings(settings: Settings) -> Settings:
    return {key: settings[key] for key in settings if key.startswith("agent.")}


def file_named(key: str) -> str | None:
    """The file whose digest is under `key`, if there is one."""
    section, _, name = key.partition(f".{FILES}.")
    return name if section in ("env", "agent") else None


def fingerprint(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def differing(all_settings: Sequence[Settings]) -> list[str]:
    """The keys whose value is not the same in all."""
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    return [
        key
        for key in keys
        if len({fingerprint(settings[key]) if key in settings else None for settings in all_settings}) > 1
    ]


def telling(all_settings: Sequence[Settings]) -> list[str]:
    """The keys that differ, less those of an agent that merely differ from another agent's."""
    chosen = {"agent.name", "agent.gamma"}  # the discount sets the goal, whatever the agent
    for name in {settings.get("agent.name") for settings in all_settings}:
        chosen.update(differing([each for each in all_settings if each.get("agent.name") == name]))
    return [key for key in differing(all_settings) if key in chosen or not key.startswith("agent.")]


def tell_apart(name: str, settings: Settings, namesakes: Sequence[Settings]) -> str:
    """`name`, followed by those of its settings that differ among its namesakes."""
    own = [
        f"{file} version {settings[key][:6]}"
        if (file := file_named(key))
        else f"{key}={text.setting(settings[key])}"
        for key in differing(namesakes)
        if key in settings
    ]
    return text.printable(f"{name} ({', '.join(own)})" if own else name)
