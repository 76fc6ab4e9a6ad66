"""Train a Stable-Baselines3 agent with its defaults: TASK AGENT SEED... Prints a score per seed."""

import json
import sys
from functools import cache
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from stable_baselines3 import DQN, PPO
from suite import TASKS, Task


def train_and_score(task: Task, agent: str, seed: int) -> float:
    env = task.make()
    model = {"dqn": DQN, "ppo": PPO}[agent]("MlpPolicy", env, seed=seed, device="cpu").learn(task.steps)

    def act(observation: Any) -> Any:
        action, _ = model.predict(np.asarray(observation), deterministic=True)
        return action.item() if isinstance(env.action_space, Discrete) else action

    return task.score(cache(act) if isinstance(env.observation_space, Discrete) else act)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    name, agent, *seeds = sys.argv[1:]
    print(json.dumps([train_and_score(TASKS[name], agent, int(seed)) for seed in seeds]))
