"""An environment need not be a pure function of its seed: resuming is exact, or says that it is not."""

import collections
import datetime
import itertools
import random
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
from fixtures import cases, tiny

import rlcli
from rlcli.store import checkpoints


class Quick(cases.Pick):
    """Each subclass adds to its last reward something that outlives reset, so no replay can notice."""

    def reward(self, action):
        return super().reward(action) + (self.carried() if self.t == self.length - 1 else 0)


class Battery(Quick):
    def __init__(self):
        self.prices = np.random.default_rng(0).random(2_000_000)
        self.charge = self.alias = np.zeros(2)
        self.recent = collections.deque(maxlen=3)

    def carried(self):
        self.charge += 0.1
        self.recent.append(self.cue)
        self.window = self.prices[len(self.recent) :][:4]
        self.visits = getattr(self, "visits", 0) + 1
        return self.alias[0] + sum(self.recent) + self.visits % 3


class GlobalDraws(Quick):
    def carried(self):
        return np.random.rand() + random.random()


class Opponent(Quick):
    def __init__(self):
        self.rng, self.legacy, self.python = (
            np.random.default_rng(1),
            np.random.RandomState(2),
            random.Random(3),
        )

    def carried(self):
        return self.rng.random() + self.legacy.rand() + self.python.random()


class Iterating(Quick):
    def __init__(self):
        self.bonuses = (number % 7 for number in itertools.count())

    def carried(self):
        return next(self.bonuses)


CALLS = [0]
ROWS = [{"day": datetime.date(2024, 1, 1), "price": number} for number in range(300)]


def bonus():
    CALLS[0] += 1
    return CALLS[0] % 5


class Tally:
    calls = 0

    def next(self):
        self.calls += 1
        return self.calls % 3


class Indirect(Quick):
    """Its state is behind a bound method and nested defaults; its data is shared, and a lattice."""

    def __init__(self):
        self.next, self.rows = Tally().next, ROWS
        self.counts = [collections.defaultdict(int)]
        level = [Tally() for _ in range(40)]
        while len(level) > 1:
            level = [types.SimpleNamespace(up=up, down=down) for up, down in itertools.pairwise(level)]
        self.lattice = level[0]

    def carried(self):
        self.counts[0][int(self.np_random.integers(50))] += 1
        return self.next() + len(self.counts[0])


class ThroughFunction(Quick):
    def carried(self):
        return bonus()


def here(name, **env):
    return {"id": f"{__file__}:{name}"} | env


EXACT = {
    "curriculum": ({"id": f"{cases.__file__}:Curriculum"}, None, 1200, 1500),
    "battery": (here("Battery", num_envs=2), None, 100, 240),
    "battery-in-subprocess": (here("Battery", subprocess=True), None, 100, 240),
    "global-generators": (here("GlobalDraws", num_envs=2), None, 100, 240),
    "indirect": (here("Indirect", num_envs=2), None, 100, 240),
    "own-generators": (here("Opponent"), None, 100, 240),
    "wrapper": ({"id": "CartPole-v1", "wrappers": ["NormalizeReward"]}, None, 100, 240),
    "minatar": (
        {"id": "MinAtar/Breakout-v1", "num_envs": 4, "kwargs": {"sticky_action_prob": 0.9}},
        "minatar",
        140,
        240,
    ),
    "walker": ({"id": "BipedalWalker-v3", "max_episode_steps": 90}, "Box2D", 420, 600),
    "hopper": ({"id": "Hopper-v5"}, "mujoco", 100, 240),
    "minigrid": ({"id": "MiniGrid-DoorKey-5x5-v0", "max_episode_steps": 70}, "minigrid", 120, 240),
    "atari": (
        {"id": "ALE/Breakout-v5", "kwargs": {"obs_type": "ram"}, "max_episode_steps": 70},
        "ale_py",
        100,
        160,
    ),
}


@pytest.mark.filterwarnings("ignore:NormalizeReward")
@pytest.mark.parametrize("name", EXACT)
def test_plain_state_and_every_family_resume_bit_for_bit(name):
    env, package, stop_at, steps = EXACT[name]
    if package:
        pytest.importorskip(package)
    config = tiny.config("ppo", env, steps=steps, eval={"every": steps // 2, "episodes": 1})
    tiny.train("run", config, stop_at + 5)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*exact")
        resumed = rlcli.resume("run")
    assert tiny.outcome(resumed) == tiny.outcome(tiny.train("unbroken", config))


def test_a_global_that_a_function_keeps_is_put_back():
    tiny.train("run", tiny.config("ppo", here("ThroughFunction"), eval={"every": None}), stop_at=100)
    state = checkpoints.load(max(Path("run/resume").glob("step-*"))).state
    assert "env.global CALLS" in [path for path, *_ in state["envs"]["episodes"][0]["snapshot"]["changed"]]


def test_data_that_never_changes_is_not_stored():
    tiny.train("run", tiny.config("ppo", here("Battery")))
    assert sum(map(len, tiny.snapshot("run").values())) < 500_000


def test_state_that_cannot_be_read_is_named():
    tiny.train("run", tiny.config("ppo", here("Iterating")), stop_at=100)
    with pytest.warns(UserWarning, match=r"may not go on exactly.*cannot read env\.bonuses"):
        rlcli.resume("run")


@pytest.mark.parametrize("name", ["Battery", "GlobalDraws", "Opponent"])
def test_every_evaluation_finds_the_environment_as_new_and_leaves_training_alone(name):
    often = tiny.train("often", tiny.config("ppo", here(name), eval={"every": 20, "episodes": 3}))
    once = tiny.train("once", tiny.config("ppo", here(name), eval={"every": None, "episodes": 3}))
    np.testing.assert_equal(*(checkpoints.load(run.checkpoint).state for run in (often, once)))
    assert often.mean_return == once.mean_return == rlcli.evaluate(once, episodes=3, seed=0).mean_return


def test_the_callers_global_generators_go_on_as_they_were():
    np.random.seed(5)
    expected = np.random.RandomState(5).rand()
    rlcli.evaluate(tiny.train(Path("run"), tiny.config("ppo", here("GlobalDraws"))), episodes=1)
    assert np.random.rand() == expected
