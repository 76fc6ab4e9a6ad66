"""Families of environments that live in an extra: how their ids are registered and their usual wrappers."""

import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlcli.errors import import_extra

ATARI_STEP_LIMIT = 27_000  # the standard 108,000 frames, four to a step
# Packages whose objects a seeded reset and the episode's actions restore, or that only draw.
SIMULATORS = ("ale_py", "Box2D", "mujoco", "pygame")
_FAMOUS_GAMES = ("Pong", "Breakout", "SpaceInvaders", "Seaquest", "Qbert", "MsPacman", "BeamRider", "Enduro")


def _is_atari_game(env_id: str) -> bool:
    """The older ids, such as MsPacman-v4, have no namespace."""
    if not (match := re.fullmatch(r"([A-Z]\w+?)(NoFrameskip)?(-v[04])?", env_id)):
        return False
    if match[2] or not (ale := find_spec("ale_py")):
        return bool(match[2]) or match[1] in _FAMOUS_GAMES
    rom = re.sub(r"(?<=.)(?=[A-Z])", "_", match[1]).lower()
    return any(Path(folder, "roms", f"{rom}.bin").exists() for folder in ale.submodule_search_locations or ())


def family_of(env_id: str) -> str | None:
    """The extra that registers this id, if any."""
    if env_id.startswith("ALE/") or _is_atari_game(env_id):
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
    """Keep the view and the direction, not the mission's text."""
    full: Any = env.observation_space
    space = gym.spaces.Dict(image=full["image"], direction=full["direction"])
    return gym.wrappers.TransformObservation(env, lambda seen: {key: seen[key] for key in space}, space)


class NewWorld(gym.Wrapper):
    """A reused Box2D world orders contacts by its history, so that a seed would not decide an episode."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        inner: Any = self.unwrapped
        inner._destroy()
        inner.world = type(inner.world)(gravity=tuple(inner.world.gravity))
        return self.env.reset(seed=seed, options=options)


def reuses_world(env: gym.Env) -> bool:
    modules = {kind.__module__.removeprefix("gymnasium.envs.box2d.") for kind in type(env.unwrapped).__mro__}
    return bool(modules & {"bipedal_walker", "car_racing"})
