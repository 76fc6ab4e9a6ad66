"""A user's agent, inside a wrapper that says in plain words where it breaks its interface."""

import json
from typing import Any

import numpy as np

from rlcli.agents.base import Agent, Context
from rlcli.config.references import require_signature
from rlcli.config.schema import AgentSettings
from rlcli.errors import InputError
from rlcli.spaces import Transition
from rlcli.state import Blocks, State

_INTERFACE = (
    "An agent has __init__(self, settings, context), act(self, observations, masks), observe(self, step) "
    "and choose(self, observations, masks, rng)."
)


class UsersAgent:
    """Stands in for `own`. It checks actions, since kernels check nothing, and accepts what is natural."""

    def __init__(self, agent_class: type[Agent], settings: AgentSettings, context: Context) -> None:
        self._name, self._actions = settings.name, context.spaces.actions
        require_signature(agent_class, (settings, context), self._name, _INTERFACE)
        self.own = agent_class(settings, context)
        for method, arguments in (("act", 2), ("observe", 1), ("choose", 3)):
            require_signature(
                getattr(self.own, method), (None,) * arguments, f"{self._name}.{method}", _INTERFACE
            )
        _require_saveable(self.own, self._name, context.training)
        if context.training:  # otherwise a faulty `choose` would show only at the first evaluation
            blank = Transition(context.spaces, 1)
            self.choose_from(self.own.start_state(1), blank.observations, blank.masks, None)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "own"), name)

    @property
    def steps(self) -> int:
        return self.own.steps

    @steps.setter
    def steps(self, steps: int) -> None:
        self.own.steps = steps

    @property
    def metrics(self) -> dict[str, float]:
        metrics = self.own.metrics
        for key, value in metrics.items():
            try:
                metrics[key] = float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError, RuntimeError):
                raise InputError(
                    f"{self._name} set metrics[{key!r}] to {value!r}. It must be one number."
                ) from None
        return metrics

    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._as_rows(self.own.act(observations, masks), len(observations), "act")

    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        return self._as_rows(self.own.choose(observations, masks, rng), len(observations), "choose")

    def choose_from(
        self, state: np.ndarray, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, state = self.own.choose_from(state, observations, masks, rng)
        return self._as_rows(actions, len(observations), "choose"), state

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return np.ravel(self.own.value(observations, masks))

    def restore(self, state: State) -> None:
        _release_rebound_arrays(self.own, state["policy"] | state["learning"])
        self.own.restore(state)

    def restore_policy(self, state: State) -> None:
        _release_rebound_arrays(self.own, state)
        self.own.restore_policy(state)

    def _as_rows(self, result: Any, count: int, method: str) -> np.ndarray:
        actions = self._actions
        try:
            rows = np.array(np.asarray(result), np.float32).reshape(count, actions.width)
            made = rows[:, : len(actions.choices)]
            if np.isfinite(rows).all() and ((made >= 0) & (made < actions.choices) & (made % 1 == 0)).all():
                return rows
        except (TypeError, ValueError):
            pass
        kinds = {
            f"indices below {actions.choices.tolist()}": actions.count,
            "finite numbers": actions.amounts,
        }
        each = ", then ".join(kind for kind, present in kinds.items() if present)
        raise InputError(
            f"{self._name}.{method} returned {result!r}. It must be ({count}, {actions.width}) {each}."
        )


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
