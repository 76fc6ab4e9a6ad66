"""`linear-vfa` with its settings left alone, on environments as people write them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures import cases
from gymnasium import spaces

import rlcli

LSPI = {"method": "lspi"}


def train(env, steps, agent=(), copies=1):
    named = {"id": env} if isinstance(env, str) else {}
    config = {"env": named | {"num_envs": copies}, "agent": {"name": "linear-vfa", **dict(agent)}}
    config |= {"steps": steps, "threads": 1, "eval": {"every": None, "episodes": 5}}
    return rlcli.train(config, env=None if named else env)


@pytest.mark.parametrize(
    ("env", "agent", "copies", "least"),
    [
        ("CartPole-v1", LSPI, 1, 450),
        ("MountainCar-v0", LSPI, 1, -160),
        ("CartPole-v1", {"features": "rbf"}, 1, 450),
        ("CartPole-v1", {}, 64, 450),
    ],
    ids=["lspi-CartPole", "lspi-MountainCar", "rbf", "64 copies"],
)
def test_classic_control(env, agent, copies, least):
    assert train(env, 30_000, agent, copies).mean_return >= least


class FarBound(cases.Pick):
    observation_space = spaces.Box(0, 1e9, (1,), np.float32)


class Millions(cases.Pick):
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def observe(self):
        return np.float32([5e6 + 1e3 * self.cue])


class Exceeded(cases.Pick):
    def observe(self):
        return np.float32([5 + self.cue])


@pytest.mark.parametrize("features", ["auto", "raw"])
@pytest.mark.parametrize(
    "env",
    [FarBound, Millions, Exceeded, cases.LargeOffset, cases.WideBounds, cases.SmallCodes, cases.PriceWindow],
)
def test_features_are_scaled_by_what_is_seen(env, features):
    result = train(
        env, 8000 if env in (cases.SmallCodes, cases.PriceWindow) else 2000, {"features": features}
    )
    assert result.mean_return >= 9.5
    assert rlcli.export(result).checked


@pytest.mark.parametrize("agent", [{}, LSPI], ids=["q-learning", "lspi"])
def test_one_huge_reward_for_the_wrong_action_is_outlived(agent):
    class Glitch(cases.Pick):
        paid = False

        def reward(self, action):
            if action != self.cue and not self.paid:
                self.paid = True
                return 1e5
            return super().reward(action)

    assert train(Glitch, 10_000, agent).mean_return == 10


def test_given_bounds_and_a_users_features_are_in_raw_units():
    Path("mine.py").write_text(
        "import numpy as np\n"
        "class Sides:\n"
        "    def __init__(self, settings, low, high): assert (low[0], high[0]) == (1.7e9 - 5, 1.7e9 + 25)\n"
        "    def __call__(self, points): return np.hstack([points < 1.7e9 + 10, points > 1.7e9 + 10])\n"
    )
    features = {"name": "mine.py:Sides", "low": [1.7e9 - 5], "high": [1.7e9 + 25]}
    assert train(cases.LargeOffset, 2000, {"features": features}).mean_return == 10


STORED = Path(__file__).parent / "fixtures" / "linear-format-1"


@pytest.mark.parametrize("name", ["raw", "rbf", "lspi", "lstd", "monte-carlo"])
def test_a_format_1_run_keeps_its_features_and_resumes(name):
    """`values` holds what format 1's own code gave for one state: when stopped, and at the end."""
    run, state = shutil.copytree(STORED / name, Path(name)), [0.1, -0.2, 0.03, 0.4]
    stopped, finished = np.loadtxt(run / "values")
    assert rlcli.load(next(run.glob("checkpoints/step-*"))).value(state) == pytest.approx(stopped, rel=1e-9)
    result = rlcli.resume(run)
    assert result.status == "finished"
    if name != "lspi":  # which bounds the values that it bootstraps from
        assert rlcli.load(result).value(state) == pytest.approx(finished, rel=1e-6)
