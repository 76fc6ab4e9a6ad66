"""A workload's Gymnasium environment, with the standard preprocessing for Atari."""

import environments
import gymnasium as gym


def is_atari(env_id: str) -> bool:
    return env_id.startswith("ALE/")


def make_env(env_id: str) -> gym.Env:
    if "environments.py:" in env_id:
        return getattr(environments, env_id.rpartition(":")[2])()
    if not is_atari(env_id):
        return gym.make(env_id)
    env = gym.wrappers.AtariPreprocessing(gym.make(f"ale_py:{env_id}", frameskip=1))
    return gym.wrappers.FrameStackObservation(env, 4)
