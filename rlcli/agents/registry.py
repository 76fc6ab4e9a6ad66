"""Agents by name: the built-in ones, those of installed packages, and a user's `file.py:Class`."""

import inspect
from typing import TYPE_CHECKING

from rlcli.config import references
from rlcli.config.schema import AgentSettings
from rlcli.errors import InputError, suggest

if TYPE_CHECKING:
    from rlcli.agents.base import Agent

ENTRY_POINTS = "rlcli.agents"

BUILT_IN = {
    "dqn": "rlcli.agents.dqn:DQN",
    "reinforce": "rlcli.agents.reinforce:Reinforce",
    "actor-critic": "rlcli.agents.actor_critic:ActorCritic",
    "ppo": "rlcli.agents.ppo:PPO",
    "sac": "rlcli.agents.sac:SAC",
    "linear-vfa": "rlcli.agents.linear_vfa:LinearVFA",
    "critic": "rlcli.agents.critic:Critic",
}
_ALSO_KNOWN_AS = {
    "a2c": "A2C is 'actor-critic'.",
    **{
        method: f"It is 'linear-vfa' with agent.method={method}."
        for method in ("q-learning", "sarsa", "expected-sarsa", "monte-carlo", "td", "lstd", "lspi")
    },
}


def _spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def available() -> dict[str, str]:
    """Every agent's name, and the `module:Class` that it stands for."""
    from importlib.metadata import entry_points

    installed = {_spelling(entry.name): entry.value for entry in entry_points(group=ENTRY_POINTS)}
    return BUILT_IN | installed | BUILT_IN


def agent_class(name: str) -> "type[Agent]":
    from rlcli.agents.base import Agent

    reference = name if references.is_reference(name) else BUILT_IN.get(_spelling(name))
    if (reference := reference or available().get(_spelling(name))) is None:
        advice = _ALSO_KNOWN_AS.get(_spelling(name)) or suggest(_spelling(name), available())
        raise InputError(f"unknown agent '{name}'. {advice}")
    try:
        found = references.load(reference)
    except InputError as error:
        if reference == name:
            raise
        raise InputError(
            f"A package registers '{name}' as {reference}. {error} Reinstall it, or correct its entry point."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise InputError(f"{name} must be a subclass of rlcli.Agent.")
    if inspect.isabstract(found):
        raise InputError(f"{name} must define {', '.join(sorted(found.__abstractmethods__))}.")
    if not (isinstance(found.Settings, type) and issubclass(found.Settings, AgentSettings)):
        raise InputError(f"{name}.Settings must be a subclass of rlcli.AgentSettings.")
    if (policy := found.Settings.model_fields.get("policy")) and policy.default not in (None, "random"):
        raise InputError(
            f"{name}.Settings has a key 'policy', which rlcli reads as the fixed policy of a prediction. "
            "Give yours another name."
        )
    return found


def schema_for(name: str) -> tuple[str, type[AgentSettings]]:
    """An agent's proper name and its schema."""
    return name if references.is_reference(name) else _spelling(name), agent_class(name).Settings
