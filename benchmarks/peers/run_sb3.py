"""A workload in Stable-Baselines3, or with `memory` in sb3-contrib's RecurrentPPO, which has an LSTM.

Its A2C keeps RMSprop, which is a little cheaper than Adam.
"""

import torch
from stable_baselines3 import A2C, DQN, PPO, SAC

from peers import Config, serve
from peers.gym_env import is_atari
from peers.sb3_api import keywords


def train(config: Config) -> tuple[int, int]:
    algorithm = {"dqn": DQN, "ppo": PPO, "actor-critic": A2C, "sac": SAC}[config["agent"]["name"]]
    arguments = keywords(config, {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh})
    if algorithm is DQN and is_atari(config["env"]["id"]):  # its leanest replay
        arguments["optimize_memory_usage"] = True
        arguments["replay_buffer_kwargs"] = {"handle_timeout_termination": False}
    if memory := config["agent"].get("memory"):
        from sb3_contrib import RecurrentPPO

        algorithm, arguments["policy"] = RecurrentPPO, "MlpLstmPolicy"
        arguments["policy_kwargs"]["lstm_hidden_size"] = memory
    model = algorithm(**arguments).learn(config["steps"], log_interval=None)
    optimizer = (model.critic if algorithm is SAC else model.policy).optimizer
    updates = max((state["step"] for state in optimizer.state.values()), default=0)
    return model.num_timesteps, updates


if __name__ == "__main__":
    serve(train)
