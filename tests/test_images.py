import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces

import rlcli
from rlcli.config.sources import draft_from
from rlcli.training.run import Run
from rlcli.training.starter_config import init

AGENTS = {
    "dqn": {
        "name": "dqn",
        "learning_starts": 32,
        "batch_size": 16,
        "buffer_size": 300,
        "target_every": 20,
        "lr": 3e-3,
    },
    "ppo": {"name": "ppo", "rollout_steps": 64, "batch_size": 32, "epochs": 4, "lr": 3e-3},
    "actor-critic": {"name": "actor-critic", "rollout_steps": 8, "lr": 3e-3},
}
BASE = {"threads": 1, "device": "cpu", "eval": {"episodes": 1}}


class Spot(gym.Env):
    """Say which side is lit. With a vector, a second answer is in that, so both must be read."""

    def __init__(self, channels_first=False, vector=False):
        self.channels_first, self.vector = channels_first, vector
        image = spaces.Box(0, 255, (2, 6, 6) if channels_first else (6, 6, 2), np.uint8)
        self.observation_space = spaces.Dict(image=image, sign=spaces.Box(-1, 1, (1,))) if vector else image
        self.action_space = spaces.Discrete(4 if vector else 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, sign = self.np_random.integers(2, size=2)
        image = np.zeros((6, 6, 2), np.uint8)
        image[:, 3 * side : 3 * side + 3, 1] = 255
        image = image.transpose(2, 0, 1) if self.channels_first else image
        self.answer = side + 2 * sign * self.vector
        self.seen = {"image": image, "sign": np.float32([2 * sign - 1])} if self.vector else image
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


@pytest.mark.parametrize("agent", AGENTS)
def test_an_image_and_a_vector_are_learned_together(agent):
    config = BASE | {
        "agent": AGENTS[agent],
        "steps": 600 if agent == "dqn" else 2400,
        "eval": {"episodes": 30},
    }
    result = rlcli.train(config, env=lambda: Spot(vector=True))
    assert (result.engine, result.mean_return) == ("torch", 1)


def test_channels_first_and_last_learn_the_same():
    values = []
    for first in (True, False):
        config = BASE | {"env": {"kwargs": {"channels_first": first}}, "agent": AGENTS["dqn"], "steps": 200}
        policy, env = rlcli.load(rlcli.train(config, env=Spot)), Spot(first)
        values.append([policy.q_values(env.reset(seed=seed)[0]) for seed in range(4)])
        assert policy.act(env.seen) == env.answer
    np.testing.assert_allclose(*values, atol=1e-5)


@pytest.mark.parametrize(
    ("env", "agent", "image", "kernels"),
    [
        ("MinAtar/Breakout-v1", "dqn", (4, 10, 10), (16, 3, 3, 4)),
        ("MiniGrid-Empty-5x5-v0", "ppo", (3, 7, 7), (16, 3, 3, 3)),
        ("ALE/Pong-v5", "dqn", (4, 84, 84), (32, 8, 8, 4)),
    ],
)
def test_a_family_trains_resumes_exactly_and_evaluates(env, agent, image, kernels):
    small = {"dqn": {"batch_size": 4, "train_every": 8}, "ppo": {"rollout_steps": 16, "batch_size": 16}}[
        agent
    ]
    config = BASE | {
        "env": {"id": env, "max_episode_steps": 30},
        "agent": AGENTS[agent] | small,
        "steps": 80,
        "log": {"every": 50},
    }
    whole, part = rlcli.train(config), rlcli.train(config, callback=lambda row: True)
    assert 0 < part.updates < whole.updates
    assert rlcli.resume(part).checkpoint.read_bytes() == whole.checkpoint.read_bytes()
    assert rlcli.evaluate(part, episodes=1, seed=0).mean_return == whole.mean_return
    policy = rlcli.load(part)
    assert [leaf.image_shape for leaf in policy.spaces.observations.images] == [image]
    assert policy.spaces.observations.images[0].standardized == env.startswith("MiniGrid")
    weights = policy.checkpoint.state["policy"]["online.weights" if agent == "dqn" else "actor.weights"]
    assert weights["named"]["image0.conv0.weight"].shape == kernels


def test_a_run_of_format_1_acts_as_it_did_and_resumes():
    import minigrid  # noqa: F401

    run = shutil.copytree(Path(__file__).parent / "fixtures/images-format-1", "run")
    seen, _ = gym.make("MiniGrid-Empty-5x5-v0").reset(seed=0)
    policy = rlcli.load(run)
    assert policy.value(seen) == pytest.approx(0.00451010, rel=1e-3)
    assert policy.probabilities(seen)[:3] == pytest.approx([0.1419031, 0.1461646, 0.1412175], rel=1e-5)
    assert rlcli.export(run).checked
    resumed = rlcli.resume(run)
    assert (resumed.status, resumed.steps, resumed.updates) == ("finished", 60, 14)


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [
        ("ALE/Pong-v5", "ale_py", "atari"),
        ("MinAtar/Breakout-v1", "minatar", "minatar"),
        ("MiniGrid-Empty-5x5-v0", "minigrid", "minigrid"),
        ("LunarLander-v3", "Box2D", "box2d"),
        ("Hopper-v5", "mujoco", "mujoco"),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, env, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(gym.registry, "MinAtar/Breakout-v1", raising=False)
    with pytest.raises(rlcli.InputError, match=rf"pip install '\.\[{extra}\]'"):
        rlcli.train({"env": env, "agent": "ppo"})


def test_what_cannot_read_images_says_what_can():
    for change, fix in [
        ({"agent": "linear-vfa"}, "dqn or ppo"),
        ({"agent": "dqn", "engine": "compiled"}, "torch"),
    ]:
        with pytest.raises(rlcli.InputError, match=fix):
            rlcli.train(change, env=Spot)


@pytest.mark.parametrize(
    ("env", "given", "hidden"),
    [
        ("ALE/Pong-v5", [], [512]),
        ("MinAtar/Breakout-v1", [], [128]),
        ("ALE/Pong-v5", ["agent.network.hidden=[8]"], [8]),
    ],
)
def test_the_layers_after_a_cnn_suit_it_unless_they_are_given(env, given, hidden):
    with Run(draft_from({"env": env, "agent": "ppo"}, given)) as run:
        assert (run.config.agent.network.hidden, run.config.agent.network.activation) == (hidden, "relu")
        assert run.agent.actor.architecture.settings.hidden == hidden


def test_init_writes_the_layers_that_suit_the_cnn(tmp_path):
    written = init(tmp_path / "pong.yaml", env="ALE/Pong-v5", agent="ppo")
    network = yaml.safe_load(written.read_text())["agent"]["network"]
    assert (network["hidden"], network["activation"]) == ([512], "relu")
