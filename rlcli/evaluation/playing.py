"""Playing seeded episodes with an agent that is not learning."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from rlcli.agents.base import Agent
from rlcli.envs.describe import summary
from rlcli.envs.stepping import Environments
from rlcli.errors import InputError
from rlcli.spaces import Spaces, declared
from rlcli.state import generator

_UNSEEN_SHARE = 0.01  # a truncated episode's state counts only if at most this much of its return is cut off
_VALUE_BATCH = 256


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    capped: int = 0  # episodes that were stopped at the cap
    value_error: float | None = None  # of a prediction: RMS against these episodes' own discounted returns

    @property
    def mean_return(self) -> float:
        return math.fsum(self.returns) / len(self.returns)


def play(
    agent: Agent,
    env: gym.Env,
    episodes: int,
    seed: int,
    cap: int | None,
    stochastic: bool = False,
    on_step: Callable[[int], None] = lambda episode: None,
) -> Scores:
    """Play whole episodes, or `cap` steps of each. Episode i depends only on `seed` and i."""
    envs = Environments([env], agent.context.spaces, generator(seed, "evaluation/episodes"))
    predicts = getattr(agent.settings, "policy", None) is not None
    rng = generator(seed, "evaluation/actions") if stochastic or predicts else None
    scores, errors, choose = Scores(), [], agent.choose
    for episode in range(episodes):
        envs.reset_ended() if envs.finished else envs.reset()
        envs.finished.clear()
        on_step(episode)
        rewards: list[float] = []
        visited = []
        while not envs.finished and len(rewards) != cap:
            if predicts:
                visited.append((envs.observations.copy(), envs.masks.copy()))
            step = envs.step(choose(envs.observations, envs.masks, rng))
            rewards.append(step.rewards.item())
            on_step(episode)
        scores.returns.append(math.fsum(rewards))
        scores.lengths.append(len(rewards))
        scores.capped += not envs.finished
        if predicts:
            errors += _value_errors(agent, visited, rewards, step.terminated.item())
    scores.value_error = float(np.sqrt(np.mean(np.square(errors)))) if errors else None
    return scores


def _value_errors(
    agent: Agent, visited: list[tuple[np.ndarray, np.ndarray]], rewards: list[float], terminated: bool
) -> list[float]:
    values: list[float] = []
    for start in range(0, len(visited), _VALUE_BATCH):
        observations, masks = map(np.concatenate, zip(*visited[start : start + _VALUE_BATCH], strict=True))
        values += agent.value(observations, masks).tolist()
    errors, to_go, unseen = [], 0.0, float(not terminated)
    for value, reward in zip(reversed(values), reversed(rewards), strict=True):
        to_go, unseen = reward + agent.settings.gamma * to_go, agent.settings.gamma * unseen
        if unseen <= _UNSEEN_SHARE:
            errors.append(value - to_go)
    return errors


def require_same_spaces(trained: Spaces, found: Spaces, what: str) -> None:
    for role in ("observation", "action"):
        if (before := declared(trained.description[role])) != (now := declared(found.description[role])):
            raise InputError(
                f"The environment's {role} space is {summary(now)}, "
                f"but {what} was trained on {summary(before)}."
            )
