"""Training through the interface that Stable-Baselines3 and SBX share."""

from functools import partial
from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv

from peers import Config
from peers.gym_env import is_atari, make_env

# rlcli's key -> theirs.
KEYWORDS = {
    "gamma": "gamma",
    "lr": "learning_rate",
    "max_grad_norm": "max_grad_norm",
    "batch_size": "batch_size",
    "buffer_size": "buffer_size",
    "learning_starts": "learning_starts",
    "train_every": "train_freq",
    "updates": "gradient_steps",
    "target_every": "target_update_interval",
    "rollout_steps": "n_steps",
    "gae_lambda": "gae_lambda",
    "entropy": "ent_coef",
    "normalize_advantages": "normalize_advantage",
    "epochs": "n_epochs",
    "tau": "tau",
    "clip": "clip_range",
}


def keywords(config: Config, activations: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the algorithm's constructor."""
    env, agent = config["env"], config["agent"]
    arguments = {theirs: agent[ours] for ours, theirs in KEYWORDS.items() if ours in agent}
    arguments.update(
        policy="CnnPolicy" if is_atari(env["id"]) else "MlpPolicy",
        env=DummyVecEnv([partial(make_env, env["id"])] * env["num_envs"]),
        seed=config["seed"],
        device=config["device"],
    )
    if network := agent.get("network"):
        activation = activations[network["activation"]]
        arguments["policy_kwargs"] = {"net_arch": network["hidden"], "activation_fn": activation}
    if epsilon := agent.get("epsilon"):
        arguments.update(
            exploration_initial_eps=epsilon["start"],
            exploration_final_eps=epsilon["end"],
            exploration_fraction=epsilon["steps"] / config["steps"],
        )
    return arguments
