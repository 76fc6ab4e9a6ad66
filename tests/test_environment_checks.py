"""Environments that break the Gymnasium API, before training or in the middle of it."""

import re
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import ONE_OF_EACH, Corridor, Noise, train

import rlcli

GOOD = np.zeros(2, np.float32)


def faulty(**parts):
    sound = {
        "observation_space": spaces.Box(-1, 1, (2,)),
        "action_space": spaces.Discrete(2),
        "reset": lambda self, seed=None, options=None: (GOOD, {}),
        "step": lambda self, action: (GOOD, 0.0, False, False, {}),
    }
    return type("Faulty", (gym.Env,), sound | parts)


def stepping(*result):
    return {"step": lambda self, action: result}


@pytest.mark.parametrize("limit", [None, 5])
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (stepping(GOOD, 0.0, False, {}), "step returned 4 values. It must return five"),
        ({"step": lambda self, action: None}, "step returned a NoneType"),
        ({"reset": lambda self: (GOOD, {})}, "reset(self, *, seed=None, options=None)"),
        ({"reset": lambda self, seed=None, options=None: GOOD}, "reset must return (observation, info)"),
        (
            {"observation_space": spaces.Discrete(2), "reset": lambda self, seed=None, options=None: (5, {})},
            "observation is 5, but its space runs from 0 to 1",
        ),
        (stepping(np.zeros(3), 0.0, False, False, {}), "has shape (3,), but its space has shape (2,)"),
        (stepping("left", 0.0, False, False, {}), "not made of numbers"),
        ({"observation_space": spaces.Dict(a=spaces.Discrete(2))}, "observation['a'] is missing"),
        (stepping(GOOD, None, False, False, {}), "the reward must be one number"),
        (stepping(GOOD, np.zeros(2), False, False, {}), "the reward must be one number"),
        (stepping(GOOD, 0.0, False, {}, {}), "must be True or False"),
        (stepping(GOOD, 0.0, False, False, None), "info must be a dict"),
        (
            stepping(GOOD, 0.0, False, False, {"action_mask": [1]}),
            "action_mask has 1 entries, but there are 2",
        ),
        ({"action_space": None}, "must set self.action_space"),
    ],
)
def test_the_check_says_where_the_api_is_broken(parts, message, limit):
    with pytest.raises(rlcli.InputError, match=re.escape(message)):
        train("dqn", faulty(**parts), 10, env={"max_episode_steps": limit})
    assert not Path("runs").exists()


def test_the_check_covers_wrappers_and_classes_that_are_no_environment():
    class OldStyle(gym.Wrapper):
        def step(self, action):
            return self.env.step(action)[:4]

    with pytest.raises(rlcli.InputError, match="step returned 4 values"):
        train("dqn", lambda: OldStyle(Noise()), 10)
    with pytest.raises(rlcli.InputError, match=r"Subclass gymnasium\.Env"):
        train("dqn", lambda: object(), 10)


def test_an_exception_in_the_users_environment_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        train("dqn", faulty(step=lambda self, action: 1 / 0), 10)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_category_that_leaves_its_space_later_stops_the_run(name):
    def make():
        env = Corridor((0,) * 20)
        env.observation_space = spaces.Discrete(10)
        return env

    with pytest.raises(
        (rlcli.JobError, rlcli.InputError), match="observation is 10, but its space runs from 0 to 9"
    ):
        train(name, make, 50)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (lambda: (GOOD, 0.0, False, {}), "step returned 4 values"),
        (lambda: (GOOD, None, False, False, {}), "the reward must be one number"),
        (lambda: (GOOD, 1e300, False, False, {}), "a reward of 1e+300"),
        (lambda: (GOOD[:1], 0.0, False, False, {}), "has shape (1,), but its space has shape (2,)"),
        (lambda: (None, 0.0, True, False, {}), "observation is None"),
        (lambda: (GOOD, 0.0, False, False, {"action_mask": [1, 0]}), "holds an action_mask now"),
        (lambda: sys.exit(0), "called exit(0)"),
    ],
)
def test_a_fault_after_the_check_stops_the_run_and_names_its_step(late, message):
    def step(self, action):
        self.count += 1
        return late() if self.count == 30 else (GOOD, 0.0, False, False, {})

    with pytest.raises(rlcli.JobError, match=f"at step 30: .*{re.escape(message)}"):
        train("dqn", faulty(step=step, count=0), 50)
