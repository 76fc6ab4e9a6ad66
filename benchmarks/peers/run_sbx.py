"""A workload in SBX. Its DQN cannot clip gradients, so it does a little less work."""

from typing import Any

import flax.linen as nn
import jax
import sbx
from sbx.dqn import policies

from peers import Config, serve
from peers.sb3_api import keywords


def set_q_network(hidden: list[int]) -> None:
    """SBX gives both hidden layers of its Q-network the first one's width. Lift that."""

    def build(n_actions: int, activation_fn: Any, **_: Any) -> nn.Module:
        layers = [layer for width in hidden for layer in (nn.Dense(width), activation_fn)]
        return nn.Sequential((*layers, nn.Dense(n_actions)))

    policies.QNetwork = build


def train(config: Config) -> tuple[int, int]:
    arguments = keywords(config, {"relu": nn.relu, "tanh": nn.tanh})
    name = config["agent"]["name"]
    if name == "dqn":
        del arguments["max_grad_norm"]
        set_q_network(config["agent"]["network"]["hidden"])
    model = getattr(sbx, name.upper())(**arguments).learn(config["steps"], log_interval=None)
    state = model.policy.actor_state if name == "ppo" else model.policy.qf_state
    return model.num_timesteps, jax.block_until_ready(state).step


if __name__ == "__main__":
    serve(train)
