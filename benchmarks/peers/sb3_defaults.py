"""Train a Stable-Baselines3 agent with its defaults: TASK AGENT SEED... Prints a score per seed."""

import json
import sys
from functools import cache
from typing import Any

import torch
from gymnasium.spaces import Dict, Discrete
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from suite import TASKS, Task


def train(task: Task, agent: str, seed: int) -> BaseAlgorithm:
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    env = task.make()
    policy = "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
    algorithm = {"dqn": DQN, "ppo": PPO, "sac": SAC}[agent]
    return algorithm(policy, env, seed=seed, device="cpu").learn(task.steps)


def score(task: Task, model: BaseAlgorithm, greedy: bool = True) -> float:
    def act(observation: Any) -> Any:
        action, _ = model.predict(observation, deterministic=greedy)
        return action.item() if isinstance(model.action_space, Discrete) else action

    return task.score(cache(act) if greedy and isinstance(model.observation_space, Discrete) else act)


if __name__ == "__main__":
    name, agent, *seeds = sys.argv[1:]
    print(json.dumps([score(TASKS[name], train(TASKS[name], agent, int(seed))) for seed in seeds]))
