"""Which settings make two runs the same experiment, the same task or the same method."""

import json
import math
from collections.abc import Sequence
from typing import Any

from rlcli import text
from rlcli.config.schema import Prediction

Settings = dict[str, Any]  # by dotted key

_NO_EFFECT_ON_RESULTS = {"seed", "checkpoint", "log", "threads"}
_NO_EFFECT_ON_TASK = {"env.num_envs", "env.subprocess"}
_SCHEDULE = {"start", "end", "steps"}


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


def experiment_settings(config: dict[str, Any]) -> Settings:
    """All that can change a run's results, but for its seed."""
    return _flatten(json_safe({key: config[key] for key in config if key not in _NO_EFFECT_ON_RESULTS}))


def is_prediction(settings: Settings) -> bool:
    """Whether the run learns the values of a fixed policy."""
    agent = {key.removeprefix("agent."): value for key, value in agent_settings(settings).items()}
    return Prediction.of(agent) is not None


def task_settings(settings: Settings) -> Settings:
    """What two runs must share for their scores to be on one scale."""
    prefixes = ("env.", "agent.policy", "agent.gamma") if is_prediction(settings) else ("env.",)
    task = {key: settings[key] for key in settings if key.startswith(prefixes)}
    if settings.get("env.max_episode_steps") is None:  # then this may be the time limit
        task["eval.max_steps"] = settings.get("eval.max_steps")
    module, is_imported, _ = str(settings.get("env.id")).rpartition(":")
    if is_imported and not module.endswith(".py"):  # two folders may hold different modules of one name
        task["python_path"] = settings.get("python_path")
    return {key: task[key] for key in task if key not in _NO_EFFECT_ON_TASK}


def agent_settings(settings: Settings) -> Settings:
    return {key: settings[key] for key in settings if key.startswith("agent.")}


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
    own = [f"{key}={text.setting(settings[key])}" for key in differing(namesakes) if key in settings]
    return text.printable(f"{name} ({', '.join(own)})" if own else name)
