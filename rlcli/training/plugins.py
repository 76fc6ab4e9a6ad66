"""Building a user's agent, and saying before training where it breaks its interface."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from rlcli.agents.base import Agent, Context
from rlcli.config.references import require_signature
from rlcli.config.schema import AgentSettings
from rlcli.errors import InputError
from rlcli.spaces import Actions, Transition

_INTERFACE = (
    "An agent has __init__(self, settings, context), act(self, observations, masks), observe(self, step) "
    "and choose(self, observations, masks, rng)."
)


def _with_checked_actions(
    method: Callable[..., Any], actions: Actions, name: str
) -> Callable[..., np.ndarray]:
    """A plug-in may return any array of the right size. The kernels downstream check nothing."""

    def checked(observations: np.ndarray, *rest: Any) -> np.ndarray:
        result = method(observations, *rest)
        try:
            rows = np.array(np.asarray(result), np.float32).reshape(len(observations), actions.width)
            valid = (
                np.isfinite(rows)
                if actions.continuous
                else (rows >= 0) & (rows < actions.choices) & (rows % 1 == 0)
            )
        except (TypeError, ValueError):
            valid = np.array(False)
        if not valid.all():
            each = "finite numbers" if actions.continuous else f"indices below {actions.choices.tolist()}"
            raise InputError(
                f"{name} returned {result!r}. It must be ({len(observations)}, {actions.width}) {each}."
            )
        return rows

    return checked


def _require_saveable(agent: Agent, name: str, training: bool) -> None:
    def only_arrays(part: Any) -> None:
        if not isinstance(part, np.ndarray | np.generic):
            raise InputError(
                f"{name} cannot be saved: its parts hold a {type(part).__name__}. A part is an array, a "
                "NumPy generator, a JSON value, or a torch module or optimiser inside rlcli.TorchPart."
            )

    try:
        state = agent.state() if training else agent.policy_state()
    except AttributeError as error:
        raise InputError(
            f"{name} cannot be saved: {error}. Call super().__init__(settings, context), and list only "
            "existing attributes in policy_parts and learning_parts."
        ) from None
    json.dumps(state, default=only_arrays, skipkeys=True)
    modules = [key for key, part in vars(agent).items() if hasattr(part, "named_parameters")]
    if modules and agent.policy_state().keys() == {"steps"}:
        raise InputError(
            f"{name} would save none of its weights. Set self.saved = rlcli.TorchPart(self.{modules[0]}), "
            "and policy_parts = ('saved',)."
        )


def checked_agent(agent_class: type[Agent], settings: AgentSettings, context: Context) -> Agent:
    name = settings.name
    require_signature(agent_class, (settings, context), name, _INTERFACE)
    agent = agent_class(settings, context)
    for method, arguments in (("act", 2), ("observe", 1), ("choose", 3)):
        require_signature(getattr(agent, method), (None,) * arguments, f"{name}.{method}", _INTERFACE)
    _require_saveable(agent, name, context.training)
    for method in ("act", "choose"):
        checked = _with_checked_actions(getattr(agent, method), context.spaces.actions, f"{name}.{method}")
        setattr(agent, method, checked)
    if context.training:  # otherwise a faulty `choose` would show only at the first evaluation
        blank = Transition(context.spaces, 1)
        agent.choose(blank.observations, blank.masks, None)
    return agent
