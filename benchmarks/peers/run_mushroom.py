"""True online SARSA(lambda) with tile coding in MushroomRL."""

from typing import Any

import gymnasium as gym
import numpy as np
from mushroom_rl.algorithms.value import TrueOnlineSARSALambda
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils import spaces
from mushroom_rl.utils.parameters import Parameter

from peers import Config, serve


class GymnasiumEnv(Environment):
    """MushroomRL 1.10 wraps only the old Gym. It applies the time limit itself."""

    def __init__(self, env_id: str, gamma: float, seed: int) -> None:
        self.env, self.steps = gym.make(env_id), 0
        self.env.reset(seed=seed)
        observations = spaces.Box(self.env.observation_space.low, self.env.observation_space.high)
        actions = spaces.Discrete(int(self.env.action_space.n))
        super().__init__(MDPInfo(observations, actions, gamma, self.env.spec.max_episode_steps))

    def reset(self, state: Any = None) -> np.ndarray:
        return self.env.reset()[0]

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
        self.steps += 1
        observation, reward, terminated, _, info = self.env.step(int(action[0]))
        return observation, reward, terminated, info


def train(config: Config) -> tuple[int, int]:
    settings = config["agent"]
    np.random.seed(config["seed"])
    env = GymnasiumEnv(config["env"]["id"], settings["gamma"], config["seed"])
    box, actions = env.info.observation_space, env.info.action_space.n
    tiles = [settings["features"]["tiles"]] * len(box.low)
    features = Features(tilings=Tiles.generate(settings["features"]["tilings"], tiles, box.low, box.high))
    agent = TrueOnlineSARSALambda(
        env.info,
        EpsGreedy(Parameter(settings["epsilon"])),
        Parameter(settings["lr"]),
        settings["trace_lambda"],
        features,
        {"input_shape": (features.size,), "output_shape": (actions,), "n_actions": actions},
    )
    fits: list[int] = []
    core = Core(agent, env, callbacks_fit=[lambda batch: fits.append(len(batch))])
    core.learn(n_steps=config["steps"], n_steps_per_fit=1, quiet=True)
    return env.steps, len(fits)


if __name__ == "__main__":
    serve(train)
