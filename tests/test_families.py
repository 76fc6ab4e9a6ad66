"""The environments that come with an extra."""

import sys

import pytest
from probes import made

import rlcli
from rlcli.envs.check import Trial


@pytest.mark.parametrize(
    ("module", "env_id", "kwargs", "shape"),
    [
        ("ale_py", "ALE/Pong-v5", {}, (4, 84, 84)),
        ("ale_py", "ALE/Pong-v5", {"frameskip": 2}, (4, 84, 84)),
        ("ale_py", "ALE/Pong-v5", {"obs_type": "ram"}, (128,)),
        ("minatar", "MinAtar/Breakout-v1", {}, (10, 10, 4)),
        ("minigrid", "MiniGrid-Empty-5x5-v0", {}, (7, 7, 3)),
        ("Box2D", "LunarLander-v3", {}, (8,)),
        ("mujoco", "Hopper-v5", {}, (11,)),
    ],
)
def test_each_family_is_registered_and_prepared(module, env_id, kwargs, shape):
    pytest.importorskip(module)
    with made(env_id, kwargs=kwargs) as env:
        assert Trial(env).spaces.observations.leaves[-1].shape == shape


@pytest.mark.parametrize(
    ("module", "env_id", "extra"),
    [
        ("ale_py", "ALE/Pong-v5", "atari"),
        ("minigrid", "MiniGrid-Empty-5x5-v0", "minigrid"),
        ("Box2D", "LunarLander-v3", "box2d"),
        ("mujoco", "Hopper-v5", "mujoco"),
    ],
)
def test_a_missing_extra_is_named(module, env_id, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(rlcli.InputError, match=f"needs the '{extra}' extra"):
        made(env_id)
