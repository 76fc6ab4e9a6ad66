"""Environments from PyPI, each made as its own README says."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from suite import Task


def minecart() -> gym.Env:
    import mo_gymnasium as mo_gym

    return mo_gym.wrappers.LinearReward(mo_gym.make("minecart-v0"), weight=np.array([0.8, 0.2, 0.2]))


def position_only_cartpole() -> gym.Env:
    from popgym.envs import PositionOnlyCartPoleEasy
    from popgym.wrappers import DiscreteAction, Flatten, PreviousAction

    return DiscreteAction(Flatten(PreviousAction(PositionOnlyCartPoleEasy())))


def minatar_breakout() -> gym.Env:
    from minatar.gym import register_envs

    if "MinAtar/Breakout-v1" not in gym.registry:
        register_envs()
    return gym.make("MinAtar/Breakout-v1")


def flat_view(env: gym.Env) -> gym.Env:
    """Stable-Baselines3 takes no mission text, and would divide the unflattened view's small codes by 255."""
    from minigrid.wrappers import ImgObsWrapper

    return gym.wrappers.FlattenObservation(ImgObsWrapper(env))


@dataclass(frozen=True)
class ThirdPartyTask(Task):
    """`env` is `module:Id`, or a function in this file. `cap` cuts only the episodes that are scored."""

    steps: int = 20_480  # ten of Stable-Baselines3's rollouts
    episodes: int = 20
    cap: int = 1000
    sb3_wrapper: Callable[[gym.Env], gym.Env] | None = None

    @property
    def is_local(self) -> bool:
        return ":" not in self.env

    def make(self, flat: bool = True) -> gym.Env:
        env = globals()[self.env]() if self.is_local else gym.make(self.env)
        if self.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, self.max_episode_steps)
        return self.sb3_wrapper(env) if flat and self.sb3_wrapper else env

    def rlcli_env(self) -> dict[str, Any]:
        return {"id": f"{__file__}:{self.env}" if self.is_local else self.env}

    def score(self, act: Callable[..., Any], as_given: bool = False) -> float:
        return Task.score(replace(self, max_episode_steps=self.cap), act, as_given)


TASKS = {
    "flappy-bird-gymnasium": ThirdPartyTask("flappy_bird_gymnasium:FlappyBird-v0"),
    "gym-anytrading": ThirdPartyTask("gym_anytrading:stocks-v0", episodes=3, cap=2500),
    "gym-electric-motor": ThirdPartyTask(
        "gym_electric_motor:Finite-CC-PMSM-v0",
        episodes=10,
        cap=500,
        sb3_wrapper=gym.wrappers.FlattenObservation,
    ),
    "minigrid": ThirdPartyTask("minigrid:MiniGrid-DoorKey-5x5-v0", sb3_wrapper=flat_view),
    "mo-gymnasium": ThirdPartyTask("minecart", episodes=10),
    "popgym": ThirdPartyTask("position_only_cartpole", episodes=50),
    "gym-simplegrid": ThirdPartyTask("gym_simplegrid:SimpleGrid-8x8-v0"),
    "minatar": ThirdPartyTask("minatar_breakout", episodes=50),
    "or-gymnasium": ThirdPartyTask("or_gymnasium:Newsvendor-v0", episodes=50),
    "gymnasium-robotics": ThirdPartyTask("gymnasium_robotics:PointMaze_UMazeDense-v3", episodes=10),
    "highway-env": ThirdPartyTask("highway_env:highway-fast-v0", steps=4096, episodes=10),
}
