"""The tasks of the defaults study, and how a policy is scored on one. Every side meets the same episodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import environments
import gymnasium as gym

AGENTS = ("dqn", "ppo", "actor-critic", "reinforce", "linear-vfa")
POLICY_GRADIENT = ("ppo", "actor-critic", "reinforce")
EVAL_SEED = 10_000


@dataclass(frozen=True)
class Task:
    """An environment (a Gymnasium id, or a class in environments.py) with a budget of steps."""

    env: str
    steps: int
    episodes: int = 50
    agents: tuple[str, ...] = AGENTS
    kwargs: dict[str, float] = field(default_factory=dict)
    max_episode_steps: int | None = None
    held_back: bool = False

    @property
    def is_local(self) -> bool:
        return hasattr(environments, self.env)

    def make(self, flat: bool = True) -> gym.Env:
        if self.is_local:
            return getattr(environments, self.env)(**self.kwargs)
        env = gym.make(self.env, max_episode_steps=self.max_episode_steps, **self.kwargs)
        # Stable-Baselines3 takes no Tuple space; flattening makes it one-hot.
        is_tuple = isinstance(env.observation_space, gym.spaces.Tuple)
        return gym.wrappers.FlattenObservation(env) if is_tuple and flat else env

    def rlcli_env(self) -> dict[str, Any]:
        name = f"{environments.__file__}:{self.env}" if self.is_local else self.env
        limit = {"max_episode_steps": self.max_episode_steps} if self.max_episode_steps else {}
        return {"id": name, "kwargs": self.kwargs, **limit}

    def score(self, act: Callable[..., Any], as_given: bool = False) -> float:
        """The mean return of a policy. `as_given` hands it the raw observation and any action mask."""
        env, total = self.make(flat=not as_given), 0.0
        for episode in range(self.episodes):
            observation, info = env.reset(seed=EVAL_SEED + episode)
            done = False
            while not done:
                action = act(observation, info.get("action_mask")) if as_given else act(observation)
                observation, reward, terminated, truncated, info = env.step(action)
                total += float(reward)
                done = terminated or truncated
        return total / self.episodes


def _scaled(env: str, obs: float, reward: float, agents: tuple[str, ...] = AGENTS) -> dict[str, Task]:
    task = Task(env, 30_000, agents=agents, kwargs={"obs_scale": obs, "reward_scale": reward})
    return {f"{env.lower()}-o{obs:g}-r{reward:g}": task}


def _for_sac(env: str, steps: int = 5000, **more: Any) -> Task:
    """SAC is for tasks whose steps are dear, so it gets few."""
    return Task(env, steps, episodes=20, agents=("sac",), **more)


TASKS = {
    "cartpole": Task("CartPole-v1", 50_000),
    "acrobot": Task("Acrobot-v1", 50_000),
    **_scaled("Docking", 1000, 1000),
    **_scaled("Docking", 0.001, 0.001),
    **_scaled("Catcher", 1000, 0.001),
    **_scaled("Catcher", 0.001, 1000),
    **_scaled("Thermostat", 1000, 1000, POLICY_GRADIENT),
    **_scaled("Thermostat", 0.001, 0.001, POLICY_GRADIENT),
    "lunarlander": Task("LunarLander-v3", 100_000),
    "pendulum": Task("Pendulum-v1", 100_000, agents=POLICY_GRADIENT),
    "frozenlake": Task("FrozenLake-v1", 50_000, episodes=1000),
    "blackjack": Task("Blackjack-v1", 50_000, episodes=1000),
    "taxi": Task("Taxi-v4", 100_000, episodes=1000),
    "mountaincar": Task("MountainCar-v0", 100_000, agents=("dqn", "linear-vfa")),
    "inventory": Task("Inventory", 30_000, held_back=True),
    "cliffwalking": Task("CliffWalking-v1", 50_000, episodes=1000, max_episode_steps=200, held_back=True),
    "sac-pendulum": _for_sac("Pendulum-v1"),
    "sac-mountaincar": _for_sac("MountainCarContinuous-v0"),
    "sac-thermostat-o1000-r0.001": _for_sac("Thermostat", kwargs={"obs_scale": 1000, "reward_scale": 0.001}),
    "sac-reacher": _for_sac("Reacher-v5", 2000),
    "sac-double-pendulum": _for_sac("InvertedDoublePendulum-v5", 2000, held_back=True),
    "sac-pusher": _for_sac("Pusher-v5", 2000, held_back=True),
}
