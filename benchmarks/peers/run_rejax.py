"""A workload in rejax, compiled whole, on gymnax's JAX copy of the environment.

Its DQN has only the squared loss, and learns after every step of its environments. So a burst every
N steps becomes N environments, which also lets it act in batches.
"""

from typing import Any

import jax
import rejax

from peers import Config, serve


def create(config: Config) -> Any:
    agent, steps = config["agent"], config["steps"]
    hidden = tuple(agent["network"]["hidden"])
    shared = {
        "env": config["env"]["id"],
        "agent_kwargs": {"activation": agent["network"]["activation"]},
        "total_timesteps": steps,
        "eval_freq": steps,
        "skip_initial_evaluation": True,
        "learning_rate": agent["lr"],
        "gamma": agent["gamma"],
        "max_grad_norm": agent["max_grad_norm"],
    }
    if agent["name"] == "ppo":
        shared["agent_kwargs"]["hidden_layer_sizes"] = hidden
        return rejax.PPO.create(
            **shared,
            num_envs=config["env"]["num_envs"],
            num_steps=agent["rollout_steps"],
            num_minibatches=config["env"]["num_envs"] * agent["rollout_steps"] // agent["batch_size"],
            num_epochs=agent["epochs"],
            gae_lambda=agent["gae_lambda"],
            clip_eps=agent["clip"],
            ent_coef=agent["entropy"],
        )
    dqn = rejax.DQN.create(
        **shared,
        num_envs=agent["train_every"],
        num_epochs=agent["updates"],
        batch_size=agent["batch_size"],
        buffer_size=agent["buffer_size"],
        # It compares the count from before the iteration's own steps.
        fill_buffer=agent["learning_starts"] - agent["train_every"],
        target_update_freq=agent["target_every"],
        polyak=0.0,
        ddqn=agent["double"],
        eps_start=agent["epsilon"]["start"],
        eps_end=agent["epsilon"]["end"],
        exploration_fraction=agent["epsilon"]["steps"] / steps,
    )
    return dqn.replace(agent=dqn.agent.clone(hidden_layer_sizes=hidden))  # `create` fixes it at 64x64


def train(config: Config) -> tuple[int, int]:
    algorithm = create(config).replace(eval_callback=lambda *_: ())
    state, _ = jax.block_until_ready(jax.jit(algorithm.train)(jax.random.PRNGKey(config["seed"])))
    return state.global_step, (state.actor_ts if config["agent"]["name"] == "ppo" else state.q_ts).step


if __name__ == "__main__":
    serve(train)
