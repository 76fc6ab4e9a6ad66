"""The CUDA path against the CPU's. Each test skips, visibly, on a machine without a GPU."""

import gymnasium as gym
import numpy as np
import pytest

import rlcli
from rlcli.config.schema import NetworkSettings
from rlcli.engines.architecture import Architecture
from rlcli.engines.compiled.network import CompiledMLP
from rlcli.engines.torch.network import TorchNetwork

pytestmark = pytest.mark.cuda

AGENTS = [
    {"name": "dqn", "learning_starts": 100, "lr": 1e-3, "epsilon": 0.3},
    {"name": "ppo", "rollout_steps": 64, "epochs": 2, "lr": 1e-3},
    {"name": "reinforce", "lr": 1e-3},
]


class Lamp(gym.Env):
    """Name the half of the picture that is lit."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(2)

    @staticmethod
    def picture(side):
        pixels = np.zeros((4, 84, 84), np.uint8)
        pixels[:, :, 42 * side : 42 * side + 42] = 255
        return pixels

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.picture(self.side), {}

    def step(self, action):
        return self.picture(self.side), float(action == self.side), True, False, {}


def test_updates_match_the_compiled_engine_before_and_after_graphs_are_captured():
    settings = NetworkSettings(hidden=[32, 32], activation="tanh", layer_norm=True)
    architecture = Architecture(settings, 5, 3, constants=2, max_grad_norm=0.5)
    cpu = CompiledMLP(architecture, np.random.default_rng(0))
    gpu = TorchNetwork(architecture, np.random.default_rng(0), "cuda")
    rng = np.random.default_rng(1)
    for rows in [16] * 8 + [7, 16] * 6:
        inputs, other, gradient = rng.standard_normal((3, rows, 5), np.float32)
        np.testing.assert_allclose(gpu.forward(inputs), cpu.forward(inputs), atol=1e-3)
        np.testing.assert_allclose(gpu.predict(other), cpu.predict(other), atol=1e-3)
        for network in (cpu, gpu):
            network.step(gradient, 1e-2)
    np.testing.assert_allclose(gpu.parameters.numpy(force=True), cpu.parameters, atol=1e-3)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent["name"])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_checkpoint_opens_on_either_device(agent, device):
    result = rlcli.train({"env": "CartPole-v1", "agent": agent, "steps": 600, "device": device})
    observation = np.array([0.1, -0.2, 0.03, 0.4], np.float32)
    on_cpu, on_gpu = (rlcli.load(result, device=where).value(observation) for where in ("cpu", "cuda"))
    assert result.device == device
    assert on_gpu == pytest.approx(on_cpu, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent["name"])
def test_resuming_on_the_gpu_is_exact(agent):
    config = {"env": "CartPole-v1", "agent": agent, "steps": 900, "device": "cuda"}
    whole = rlcli.train(config)
    resumed = rlcli.resume(rlcli.train(config, callback=lambda row: row["step"] >= 500))
    assert resumed.checkpoint.read_bytes() == whole.checkpoint.read_bytes()


@pytest.mark.parametrize("agent", AGENTS[:2], ids=lambda agent: agent["name"])
def test_resuming_a_cnn_on_the_gpu_is_exact(agent):
    config = {"agent": agent, "steps": 600, "device": "cuda"}
    whole = rlcli.train(config, env=Lamp)
    part = rlcli.train(config, env=Lamp, callback=lambda row: row["step"] >= 300)
    assert rlcli.resume(part, env=Lamp).checkpoint.read_bytes() == whole.checkpoint.read_bytes()


@pytest.mark.parametrize("agent", AGENTS[:2], ids=lambda agent: agent["name"])
def test_a_cnn_learns_from_pixels(agent):
    result = rlcli.train({"agent": agent | {"lr": 2e-4}, "steps": 2000}, env=Lamp)
    policy = rlcli.load(result)
    assert result.device == "cuda"
    assert [policy.act(Lamp.picture(side)) for side in (0, 1)] == [0, 1]
