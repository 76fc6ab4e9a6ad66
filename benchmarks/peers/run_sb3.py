"""A workload in Stable-Baselines3. Its A2C keeps RMSprop, which is a little cheaper than Adam."""

import torch
from stable_baselines3 import A2C, DQN, PPO

from peers import Config, serve
from peers.gym_env import is_atari
from peers.sb3_api import keywords


def train(config: Config) -> tuple[int, int]:
    algorithm = {"dqn": DQN, "ppo": PPO, "actor-critic": A2C}[config["agent"]["name"]]
    arguments = keywords(config, {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh})
    if algorithm is DQN and is_atari(config["env"]["id"]):  # its leanest replay
        arguments["optimize_memory_usage"] = True
        arguments["replay_buffer_kwargs"] = {"handle_timeout_termination": False}
    model = algorithm(**arguments).learn(config["steps"], log_interval=None)
    updates = max((state["step"] for state in model.policy.optimizer.state.values()), default=0)
    return model.num_timesteps, updates


if __name__ == "__main__":
    serve(train)
