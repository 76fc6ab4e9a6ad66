"""What an environment's chain of wrappers says about it."""

from collections.abc import Iterator

import gymnasium as gym


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Outermost first, down to the environment itself."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def has_time_limit(env: gym.Env) -> bool:
    return any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env))


def stacked_frames(env: gym.Env) -> int:
    """How many past frames each observation is known to repeat from the one before, plus one."""
    for layer in layers(env):
        if type(layer) is gym.wrappers.FrameStackObservation:
            return int(layer.stack_size)
        is_rlclis = type(layer).__module__.startswith("rlcli.")
        if not (is_rlclis or isinstance(layer, gym.wrappers.TimeLimit | gym.wrappers.OrderEnforcing)):
            break
    return 1


def threshold_of(env: gym.Env) -> float | None:
    """The return at which the environment's registration counts it as solved."""
    spec = env.unwrapped.spec
    return None if spec is None or spec.reward_threshold is None else float(spec.reward_threshold)
