"""Playing seeded episodes with a policy that is not learning."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from rlcli.agents.base import Agent
from rlcli.envs.seeding import global_generators, seed_global_generators
from rlcli.envs.stepping import Environments, episode_seed
from rlcli.spaces import Spaces
from rlcli.state import generator

_UNSEEN_SHARE = 0.01  # a truncated episode's state counts only if at most this much of its return is cut off
_VALUE_BATCH = 256
_LEAST_CAP = 10_000

Visit = tuple[np.ndarray, np.ndarray]  # a row of observations, and one of masks


class Actor(ABC):
    """Whatever chooses the actions of an evaluation."""

    spaces: Spaces

    def begin_episode(self) -> None:  # noqa: B027
        """Forget the last one."""

    @abstractmethod
    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def end_episode(self, rewards: list[float], terminated: bool) -> list[float] | None:
        """A prediction returns the errors of its values."""
        return None


class RandomActor(Actor):
    """Uniform among the actions that are allowed."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces

    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.spaces.actions.random(masks, rng)


class AgentActor(Actor):
    """It keeps the policy's state, so an agent that is also training is left as it was."""

    def __init__(self, agent: Agent, sampled: bool) -> None:
        self.spaces, self._agent = agent.context.spaces, agent
        self._predicts = agent.settings.prediction is not None
        self._sampled = sampled or self._predicts  # its fixed policy decides for itself

    def begin_episode(self) -> None:
        self._state = self._agent.start_state(1)
        self._visited: list[Visit] = []

    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._predicts:
            self._visited.append((observations.copy(), masks.copy()))
        draws = rng if self._sampled else None
        actions, self._state = self._agent.choose_from(self._state, observations, masks, draws)
        return actions

    def end_episode(self, rewards: list[float], terminated: bool) -> list[float]:
        if not self._predicts:
            return []
        values: list[float] = []
        for start in range(0, len(self._visited), _VALUE_BATCH):
            batch = zip(*self._visited[start : start + _VALUE_BATCH], strict=True)
            values += self._agent.value(*map(np.concatenate, batch)).tolist()
        errors, to_go, unseen, gamma = [], 0.0, float(not terminated), self._agent.settings.gamma
        for value, reward in zip(reversed(values), reversed(rewards), strict=True):
            to_go, unseen = reward + gamma * to_go, gamma * unseen
            if unseen <= _UNSEEN_SHARE:
                errors.append(value - to_go)
        return errors


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)  # what each episode's `reset` was given
    capped: int = 0  # episodes that were stopped at the cap
    value_error: float | None = None  # of a prediction: RMS against these episodes' own discounted returns

    @property
    def mean_return(self) -> float:
        return math.fsum(self.returns) / len(self.returns)


def episode_cap(max_steps: int | str, longest: int) -> int:
    """Where an episode with no time limit stops, given the `longest` that training has seen end."""
    return max(_LEAST_CAP, 2 * longest) if isinstance(max_steps, str) else max_steps


def play(
    actor: Actor,
    env: gym.Env,
    episodes: int,
    seed: int,
    cap: int | None,
    on_step: Callable[[int], None] = lambda episode: None,
    purpose: str = "evaluation",
    deadline: float = math.inf,
) -> Scores:
    """Play whole episodes, or `cap` steps of each. Episode i depends only on `seed`, `purpose` and i.

    No episode but the first begins after `deadline`, a time of `time.perf_counter`.
    """
    envs = Environments([env], actor.spaces, generator(seed, f"{purpose}/episodes"))
    upcoming, rng = generator(seed, f"{purpose}/episodes"), generator(seed, f"{purpose}/actions")
    scores, errors, act = Scores(), [], actor.act
    with global_generators():
        for episode in range(episodes):
            scores.seeds.append(episode_seed(upcoming))
            seed_global_generators(scores.seeds[-1])
            envs.reset_ended() if envs.finished else envs.reset()
            envs.finished.clear()
            actor.begin_episode()
            on_step(episode)
            rewards: list[float] = []
            while not envs.finished and len(rewards) != cap:
                step = envs.step(act(envs.observations, envs.masks, rng))
                rewards.append(step.rewards.item())
                on_step(episode)
            scores.returns.append(math.fsum(rewards))
            scores.lengths.append(len(rewards))
            scores.capped += not envs.finished
            errors += actor.end_episode(rewards, step.terminated.item()) or []
            if time.perf_counter() > deadline:
                break
    scores.value_error = float(np.sqrt(np.mean(np.square(errors)))) if errors else None
    return scores
