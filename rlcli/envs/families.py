"""Families of environments that live in an extra: how their ids are registered and their usual wrappers."""

import re
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np

from rlcli.errors import import_extra

ATARI_STEP_LIMIT = 27_000  # the standard 108,000 frames, four to a step
_MINIGRID_HIGHEST_CODE = 10


def family_of(env_id: str) -> str | None:
    """The extra that registers this id, if any."""
    if re.match(r"ALE/|\w+NoFrameskip-v|(Pong|Breakout|SpaceInvaders|Seaquest|Qbert)(-v\d+)?$", env_id):
        return "atari"
    if env_id.startswith("MinAtar/"):
        return "minatar"
    return "minigrid" if env_id.startswith(("MiniGrid-", "BabyAI-")) else None


def register(env_id: str) -> None:
    """Make the id known to Gymnasium, or say which extra it needs."""
    family = family_of(env_id)
    if family == "atari":
        ale = import_extra("ale_py", family, env_id)
        import_extra("cv2", family, env_id)
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif family == "minigrid":
        import_extra("minigrid", family, env_id)
    elif family == "minatar" and "MinAtar/Breakout-v1" not in gym.registry:
        import_extra("minatar", family, env_id)
        import_module("minatar.gym").register_envs()


def require_simulator(spec: gym.envs.registration.EnvSpec) -> None:
    """Gymnasium lists its Box2D and MuJoCo ids even when their simulators are absent."""
    for package, modules in (("box2d", ("Box2D", "pygame")), ("mujoco", ("mujoco", "imageio"))):
        if str(spec.entry_point).startswith(f"gymnasium.envs.{package}"):
            for module in modules:
                import_extra(module, package, spec.id)


def is_atari_screen(spec: gym.envs.registration.EnvSpec, kwargs: dict[str, Any]) -> bool:
    return str(spec.entry_point).startswith("ale_py") and (spec.kwargs | kwargs).get("obs_type") != "ram"


def preprocess_atari(env: gym.Env, skips_frames: bool) -> gym.Env:
    """As in Machado et al. (2018): losing a life ends nothing, and rewards stay whole."""
    screens = gym.wrappers.AtariPreprocessing(env, frame_skip=1 if skips_frames else 4)
    return gym.wrappers.FrameStackObservation(screens, 4)


def preprocess_minigrid(env: gym.Env) -> gym.Env:
    """Keep the view and the direction, not the mission's text. Declare the view's true range."""
    full: Any = env.observation_space
    view = gym.spaces.Box(0, _MINIGRID_HIGHEST_CODE, full["image"].shape, np.uint8)
    space = gym.spaces.Dict(image=view, direction=full["direction"])
    return gym.wrappers.TransformObservation(env, lambda seen: {key: seen[key] for key in space}, space)
