"""A SAC workload in RLtools, which compiles C++ once for each set of settings and steps Gymnasium."""

import gymnasium as gym
import numpy as np
from rltools import SAC

from peers import Config, serve

NEVER = 10**9  # the step limit is compiled in, so the loop below keeps the count


def train(config: Config) -> tuple[int, int]:
    env_id, agent = config["env"]["id"], config["agent"]
    hidden = agent["network"]["hidden"]

    def make_env() -> gym.Env:
        env = gym.make(env_id)
        env.reset(seed=config["seed"])
        is_unit = (env.action_space.low == -1).all() and (env.action_space.high == 1).all()
        return env if is_unit else gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))

    shape = {"HIDDEN_DIM": hidden[0], "NUM_LAYERS": len(hidden) + 1, "BATCH_SIZE": agent["batch_size"]}
    module = SAC(
        make_env,
        interface_name=env_id.replace("-", "_"),
        enable_evaluation=False,
        force_blas=True,
        GAMMA=agent["gamma"],
        OPTIMIZER_ALPHA=agent["lr"],
        CRITIC_POLYAK=1 - agent["tau"],
        N_WARMUP_STEPS=agent["learning_starts"],
        REPLAY_BUFFER_CAP=agent["buffer_size"],
        STEP_LIMIT=NEVER,
        **{f"{network}_{key}": value for network in ("ACTOR", "CRITIC") for key, value in shape.items()},
    )
    state = module.State(config["seed"])
    for _ in range(config["steps"]):
        state.step()
    return config["steps"], config["steps"] - agent["learning_starts"]  # it does not show its own counts


if __name__ == "__main__":
    serve(train)
