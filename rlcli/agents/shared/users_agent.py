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
from rlcli.state import Blocks, State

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
    arrays = [key for key, part in vars(agent).items() if isinstance(part, np.ndarray)]
    if arrays and not (agent.policy_parts or agent.learning_parts):
        raise InputError(f"{name} would save nothing. Name what it learns: policy_parts = ('{arrays[0]}',).")


def _release_rebound_arrays(agent: Agent, parts: State) -> None:
    """An array is restored in place, unless it has since changed its form or parted from a twin."""
    twins: dict[int, Any] = {}
    for name, stored in parts.items():
        if isinstance(live := vars(agent).get(name), np.ndarray):
            twin = twins.setdefault(id(live), stored)
            fits = isinstance(stored, np.ndarray | Blocks) and (stored.shape, stored.dtype) == (
                live.shape,
                live.dtype,
            )
            if not (fits and (twin is stored or np.array_equal(twin, stored))):
                setattr(agent, name, None)


def _make_lenient(agent: Agent) -> None:
    """Accept what is natural in a user's code: arrays that are rebound, and values as a column."""
    restore, restore_policy, value = agent.restore, agent.restore_policy, agent.value

    def restore_all(state: State) -> None:
        _release_rebound_arrays(agent, state["policy"] | state["learning"])
        restore(state)

    def restore_acting(state: State) -> None:
        _release_rebound_arrays(agent, state)
        restore_policy(state)

    vars(agent).update(
        restore=restore_all, restore_policy=restore_acting, value=lambda *given: np.ravel(value(*given))
    )


def _with_checked_metrics(agent: Agent, name: str) -> Callable[[Transition], None]:
    observe = agent.observe

    def checked(step: Transition) -> None:
        observe(step)
        for key, value in agent.metrics.items():
            try:
                agent.metrics[key] = float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, RuntimeError):
                raise InputError(
                    f"{name} set metrics[{key!r}] to {value!r}. It must be one number."
                ) from None

    return checked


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
    vars(agent)["observe"] = _with_checked_metrics(agent, name)
    _make_lenient(agent)
    if context.training:  # otherwise a faulty `choose` would show only at the first evaluation
        blank = Transition(context.spaces, 1)
        agent.choose(blank.observations, blank.masks, None)
    return agent
