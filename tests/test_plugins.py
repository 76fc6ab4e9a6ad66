import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest
from safetensors.numpy import load_file

import rlcli

EXAMPLES = Path(__file__).parent.parent / "examples"
BASE = {"env": "CartPole-v1", "steps": 200, "threads": 1, "eval": {"episodes": 1}}

HEAD = """
import numpy as np, rlcli, torch
class Works(rlcli.Agent):
    def act(self, observations, masks): return np.zeros(len(observations))
    def observe(self, step): pass
    def choose(self, observations, masks, rng): return np.zeros(len(observations))
class Net(torch.nn.Module):
    def __init__(self, settings, inputs, images, outputs):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, outputs)
    def forward(self, x): return self.layer(x)
"""
WITH_MODULE = "def __init__(self, s, c): super().__init__(s, c); self.net = torch.nn.Linear(1, 1)"
WITH_TABLE = "def __init__(self, s, c): super().__init__(s, c); self.q = np.zeros(2)"
WITH_POLICY_KEY = "class Settings(rlcli.AgentSettings): policy: str = 'softmax'"
ROLES = {
    "agent": "mine.py:Mine",
    "network": {"name": "ppo", "network": "mine.py:Mine"},
    "features": {"name": "linear-vfa", "features": "mine.py:Mine"},
}


@pytest.mark.parametrize(
    ("role", "code", "cause"),
    [
        ("agent", "class Mina: pass", "no class 'Mine'.*'Mina'"),
        ("agent", "class Mine: pass", "subclass of rlcli.Agent"),
        ("agent", "class Mine(rlcli.Agent): pass", "must define act, choose, observe"),
        ("agent", "class Mine(Works): Settings = dict", "subclass of rlcli.AgentSettings"),
        ("agent", f"class Mine(Works):\n {WITH_POLICY_KEY}", "key 'policy'.*another name"),
        ("agent", "class Mine(Works):\n def __init__(self): pass", r"__init__\(self, settings, context\)"),
        ("agent", "class Mine(Works):\n def __init__(self, s, c): pass", r"Call super\(\).__init__"),
        ("agent", "class Mine(Works):\n def act(self, x): pass", r"act\(self, observations, masks\)"),
        ("agent", "class Mine(Works):\n def choose(self, *_): return [2]", r"indices below \[2\]"),
        ("agent", "class Mine(Works): policy_parts = ('typo',)", "typo.*existing attributes"),
        ("agent", f"class Mine(Works):\n {WITH_MODULE}", r"none of its weights.*TorchPart\(self.net\)"),
        ("agent", f"class Mine(Works):\n policy_parts = ('net',)\n {WITH_MODULE}", "a Linear.*TorchPart"),
        ("agent", f"class Mine(Works):\n {WITH_TABLE}", r"save nothing.*policy_parts = \('q',\)"),
        ("network", "class Mine(Net):\n def forward(self, x): return self.layer(x).squeeze()", "batch of 1"),
        ("features", "def Mine(*_, w=np.random.rand): return lambda p: p @ w(4, 3)", "seeded generator"),
        ("network", "class Mine: pass", "not a torch.nn.Module"),
        ("network", "class Mine(Net):\n def __init__(self, n): pass", "settings, inputs, images, outputs"),
        ("network", "class Mine(Net):\n def forward(self, x): return x", r"shape \(2, 4\).*return \(2, 2\)"),
        ("features", "class Mine: pass", r"__init__\(self, settings, low, high\)"),
        ("features", "def Mine(settings, low, high): return lambda points: points[0]", r"\(2, features\)"),
    ],
)
def test_a_broken_plug_in_gets_its_cause_and_fix_before_training(role, code, cause):
    Path("mine.py").write_text(HEAD + code)
    with pytest.raises(rlcli.InputError, match=cause):
        rlcli.train(BASE | {"agent": ROLES[role]}, out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("example", "override", "cause"),
    [
        ("cross_entropy", "agent.elitte=3", "Did you mean 'elite'"),
        ("cross_entropy", "agent.lr=-1", "agent.lr is -1"),
        ("residual", "agent.network.kwargs.widht=3", "Did you mean 'width'"),
        ("random_features", "agent.features.kwargs.count=0", "count is 0"),
    ],
)
def test_a_plug_ins_own_settings_are_validated(example, override, cause):
    with pytest.raises(rlcli.InputError, match=cause):
        rlcli.train(EXAMPLES / f"{example}.yaml", [override])


@pytest.mark.parametrize(
    ("role", "code", "cause"),
    [
        ("agent", "class Mine(Works):\n def observe(self, step): self.metrics['a'] = 'hi'", "one number"),
        ("features", "def Mine(*_): return lambda points: points * np.nan", "Mine returned a NaN"),
    ],
)
def test_a_plug_in_that_breaks_later_is_named(role, code, cause):
    Path("mine.py").write_text(HEAD + code)
    with pytest.raises(rlcli.JobError, match=cause):
        rlcli.train(BASE | {"agent": ROLES[role]})


REBINDING = """
class Mine(Works):
    policy_parts, learning_parts = ("q",), ("early", "seen")
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.q = self.early = np.zeros(2, np.float32)
        self.seen = np.zeros(0)
    def observe(self, step):
        self.seen = np.append(self.seen, step.rewards)
        self.q = self.q + np.float64(len(self.seen)) * (self.early + 1)
        self.early = self.early + np.float32(self.steps < 5)
    def value(self, observations, masks): return self.q[None, :1]
"""


def test_arrays_that_an_agent_rebinds_are_restored_as_they_were():
    Path("mine.py").write_text(HEAD + REBINDING)
    config = BASE | {"agent": "mine.py:Mine"}
    resumed = rlcli.resume(rlcli.train(config, steps=100), steps=200, trust=True)
    values = [rlcli.load(run, trust=True).value([0] * 4) for run in (resumed, rlcli.train(config))]
    assert values[0] == values[1] > 0


PROJECTING = """
class Mine(torch.nn.Module):
    def __init__(self, settings, inputs, images, outputs):
        super().__init__()
        self.convolution, self.layer = torch.nn.Conv2d(images[0][0], 2, 3), torch.nn.Linear(3, outputs)
        self.projection = torch.randn(2 * 8 * 8, 3)
    def forward(self, x, image):
        return self.layer(self.convolution(image).view(len(image), -1) @ self.projection)
"""


def test_a_network_may_view_its_images_and_keep_a_plain_tensor():
    Path("mine.py").write_text(HEAD + PROJECTING)
    run = rlcli.train({**BASE, "env": "MinAtar/Breakout-v1", "agent": ROLES["network"]})
    [stored] = [array for name, array in load_file(run.checkpoint).items() if "projection" in name]
    assert (rlcli.load(run, trust=True).agent.actor.module.body.projection.numpy() == stored).all()


def test_a_module_that_changed_since_training_is_named():
    source = (EXAMPLES / "cross_entropy.py").read_text()
    Path("mine.py").write_text(source)
    run = rlcli.train(BASE | {"agent": "mine.py:CrossEntropy"})
    Path("mine.py").write_text(source.replace("64", "32"))
    with pytest.raises(rlcli.InputError, match=r"size mismatch for 0\.weight"):
        rlcli.load(run, trust=True)


def test_an_installed_agent_goes_by_name_and_needs_no_trust(monkeypatch):
    Path("site/my_agents-1.0.dist-info").mkdir(parents=True)
    Path("site/my_agents-1.0.dist-info/METADATA").write_text("Name: my-agents\nVersion: 1.0\n")
    Path("site/my_agents-1.0.dist-info/entry_points.txt").write_text(
        "[rlcli.agents]\nalways_left = my_agents:Works\ngone = uninstalled:Agent\ndqn = my_agents:Works\n"
    )
    Path("site/my_agents.py").write_text(HEAD)
    monkeypatch.syspath_prepend(Path("site").absolute())
    run = rlcli.train(BASE | {"agent": "always-left"})
    assert max(rlcli.evaluate(run, episodes=5).returns) < 13
    assert type(rlcli.load(rlcli.train(BASE | {"agent": "dqn", "steps": 1100})).agent).__name__ == "DQN"
    for name, cause in [("always-lef", "Did you mean 'always-left'"), ("gone", "correct its entry point")]:
        with pytest.raises(rlcli.InputError, match=cause):
            rlcli.train(BASE | {"agent": name})


def test_a_factory_and_a_callback_work_off_the_main_thread():
    def factory(limit):
        return gym.make("CartPole-v1", max_episode_steps=limit)

    def record(row):
        rows.append(row)
        return row["step"] == 200

    rows, config = [], BASE | {"env": {"kwargs": {"limit": 4}}, "agent": "linear-vfa", "steps": 400}
    with ThreadPoolExecutor() as thread:
        part = thread.submit(rlcli.train, config, env=factory, callback=record).result()
    assert (part.status, part.steps, rows[-1]["rollout/ep_len_mean"]) == ("interrupted", 200, 4)
    with pytest.raises(rlcli.InputError, match="env=factory"):
        rlcli.resume(part)
    whole = rlcli.train(config, env=factory)
    assert rlcli.resume(part, env=factory).checkpoint.read_bytes() == whole.checkpoint.read_bytes()


def test_classes_defined_in_a_notebook_have_no_file_and_train_inside_an_event_loop():
    cell = f"""{HEAD}
import asyncio, gymnasium as gym
async def cell():
    config = dict(agent="__main__:Works", steps=50, eval=dict(episodes=1))
    run = rlcli.train(config, env=lambda: gym.make("CartPole-v1"))
    print(run.status, rlcli.load(run, trust=True).act([0, 0, 0, 0]))
asyncio.run(cell())
"""
    done = subprocess.run([sys.executable, "-"], input=cell, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["finished", "0"], done.stderr


def test_a_feature_map_that_is_infinite_only_at_zero_loads():
    Path("mine.py").write_text(HEAD + "def Mine(*_): return lambda points: np.log(abs(points))")
    run = rlcli.train(BASE | {"agent": ROLES["features"]})
    assert rlcli.load(run, trust=True).act([1, 1, 1, 1]) in (0, 1)
