"""What the training loop asks of an agent, and what it gives one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rlcli.config.schema import AgentSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.base import Approximator
from rlcli.errors import InputError
from rlcli.spaces import Spaces, Transition
from rlcli.state import State, copied, gather, generator, scatter


@dataclass(frozen=True)
class Context:
    spaces: Spaces
    num_envs: int
    seed: int
    device: str
    training: bool  # false when the agent is built only to act: skip large buffers
    make_network: Callable[[Architecture, np.random.Generator | None], Approximator]
    sample_observations: Callable[[], np.ndarray] | None = None  # a short seeded random rollout
    followed: "Agent | None" = None  # the checkpoint's agent that `policy` names

    def generator(self, name: str) -> np.random.Generator:
        return generator(self.seed, f"agent/{name}")


class Agent(ABC):
    """Observations, masks and actions are arrays with a row for each copy of the environment.

    `policy_parts` names the attributes that acting needs, and `learning_parts` those that only
    further training needs. Each is an array, a NumPy generator, a JSON value, or an object with
    `state()` and `restore()`. Name every attribute that changes, and resuming is exact.
    """

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    engines: ClassVar[tuple[str, ...]] = ("torch",)
    policy_parts: tuple[str, ...] = ()
    learning_parts: tuple[str, ...] = ()
    caution = ""  # shown as a warning before training begins

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.steps = 0  # environment steps so far, kept by the loop
        self.updates = 0
        self.metrics: dict[str, float] = {}  # the latest values, logged as train/<name>

    @abstractmethod
    def act(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The actions to take while training."""

    @abstractmethod
    def observe(self, step: Transition) -> None:
        """Take in what the actions led to, and learn if it is time to."""

    @abstractmethod
    def choose(
        self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """The greedy actions, or sampled ones if given `rng`. It changes nothing in the agent."""

    def start_state(self, count: int) -> np.ndarray:
        """What a policy remembers at the start of `count` episodes, a row for each. The caller keeps it."""
        return np.zeros((count, 0), np.float32)

    def choose_from(
        self, state: np.ndarray, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`choose`, and the state to bring to the next step. A policy with memory overrides this."""
        return self.choose(observations, masks, rng), state

    def start_from(self, source: "Agent") -> None:
        """Take over a trained agent's policy. A `DamagedFile` or a `KeyError` says what does not fit."""
        self.restore_policy(copied(source.policy_state()) | {"steps": 0})

    def after_warm_start(self, sample: Callable[[], Iterable[Transition]]) -> None:  # noqa: B027
        """Adapt what was taken over to the new task, on which `sample` plays that policy for a while."""

    def abandon_episodes(self, copies: list[int], observations: np.ndarray) -> None:  # noqa: B027
        """These copies could not be restored on resuming: treat them as truncated at `observations`."""

    def value(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        raise self.no_answer("state values")

    def q_values(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        raise self.no_answer("action values")

    def probabilities(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        raise self.no_answer("action probabilities")

    def sampling_chances(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The chance of each action when `choose` samples."""
        return self.probabilities(observations, masks)

    def no_answer(self, what: str, why: str = "") -> NotImplementedError:
        return NotImplementedError(f"This {self.settings.name} agent has no {what}{why and ': '}{why}.")

    def times_due(self, every: int, after: int = 0) -> int:
        """How many multiples of `every` beyond `after` the last step passed."""
        before = self.steps - self.context.num_envs
        if before < after:
            before = min(after, self.steps)
        return self.steps // every - before // every

    def require_discrete_actions(self) -> int:
        """The number of actions, for a method that needs a Discrete space."""
        actions = self.context.spaces.actions
        if actions.kind != "Discrete":
            raise InputError(
                f"{self.settings.name} needs a Discrete action space here, but this environment's is "
                f"{actions.kind}. Use ppo, actor-critic{', sac' * actions.continuous} or reinforce."
            )
        return actions.count

    def state(self) -> State:
        return {"policy": self.policy_state(), "learning": gather(self, self._learning_names())}

    def restore(self, state: State) -> None:
        self.restore_policy(state["policy"])
        scatter(self, self._learning_names(), state["learning"])

    def policy_state(self) -> State:
        return gather(self, ("steps", *self.policy_parts))

    def restore_policy(self, state: State) -> None:
        scatter(self, ("steps", *self.policy_parts), state)

    def _learning_names(self) -> tuple[str, ...]:
        return ("updates", "metrics", *self.learning_parts)


class StoringAgent(Agent):
    """An agent that stores experience and learns from it in separate steps, so any source can feed it."""

    def observe(self, step: Transition) -> None:
        self.store(step)
        self.update()

    @abstractmethod
    def store(self, step: Transition) -> None:
        """Keep what the actions led to. It changes no weight."""

    @abstractmethod
    def update(self) -> None:
        """Do the learning that the last step made due, from what is stored."""
