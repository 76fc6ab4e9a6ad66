"""Any environment: its spaces, how it is named, and its kwargs and wrappers."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Optional

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from probes import AGENTS, NORMALIZED, Corridor, Noise, config, made, metrics, train, weights

import rlcli
from rlcli.config.sources import parse_override

# Each space, with two observations that differ in one place.
OBSERVATIONS = {
    "scalar": (spaces.Box(-1, 1, ()), -0.5, 0.5),
    "matrix": (spaces.Box(-1, 1, (2, 2), np.float64), [[0, 0], [0, -1]], [[0, 0], [0, 1]]),
    "unbounded": (spaces.Box(-np.inf, np.inf, (2,)), [5e4, 1], [6e4, 1]),
    "integers": (spaces.Box(-3, 3, (2,), np.int32), [0, -3], [0, 2]),
    "bytes": (spaces.Box(0, 255, (5,), np.uint8), [255, 255, 255, 255, 0], [255] * 5),
    "booleans": (spaces.Box(0, 1, (3,), bool), [True, False, False], [True, False, True]),
    "discrete": (spaces.Discrete(4, start=-2), -2, 1),
    "multi-discrete": (spaces.MultiDiscrete([[2, 3]], start=[[5, -1]]), [[6, -1]], [[6, 1]]),
    "multi-binary": (spaces.MultiBinary([2, 2]), [[1, 0], [0, 0]], [[1, 0], [1, 0]]),
    "nested": (
        spaces.Dict(
            z=spaces.Tuple([spaces.MultiBinary(3), spaces.Dict(deep=spaces.Discrete(3))]),
            a=spaces.Box(0, 1, (1,)),
        ),
        {"z": ([1, 0, 1], {"deep": 0}), "a": [0.5]},
        {"z": ([1, 0, 1], {"deep": 2}), "a": [0.5]},
    ),
}


class Signal(gym.Env):
    """Shows one of two observations, and pays 1 for naming it."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, *shown):
        self.observation_space, self.shown = space, shown

    def reset(self, *, seed=None, options=None):
        self.which = seed % 2
        return self.shown[self.which], {}

    def step(self, action):
        return self.shown[0], float(action == self.which), True, False, {}


def normalized(name):
    return AGENTS[name] | (NORMALIZED if "network" in AGENTS[name] else {})


@pytest.mark.parametrize("name", ["dqn", "ppo", "q-learning"])
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_every_kind_of_observation_is_learned_from(name, kind):
    policy = rlcli.load(train(normalized(name), partial(Signal, *OBSERVATIONS[kind]), 600, 4))
    assert [policy.act(shown) for shown in OBSERVATIONS[kind][1:]] == [0, 1]


def test_an_image_beside_numbers_is_learned_from():
    space = spaces.Dict(picture=spaces.Box(0, 255, (6, 5, 3), np.uint8), flags=spaces.MultiBinary(3))
    shown = [{"picture": np.full((6, 5, 3), shade, np.uint8), "flags": [1, 0, 1]} for shade in (0, 255)]
    policy = rlcli.load(
        train(normalized("dqn") | {"lr": 0.002}, partial(Signal, space, *shown), 400, engine="torch")
    )
    assert [policy.act(observation) for observation in shown] == [0, 1]


# Each space, with the action that pays most.
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=-5), -4),
    "multi-discrete": (spaces.MultiDiscrete([[3], [2]], start=[[1], [-1]]), [[3], [-1]]),
    "multi-binary": (spaces.MultiBinary([1, 3]), [[1, 0, 1]]),
    "integer-box": (spaces.Box(-1, 2, (2,), np.int16), [2, 0]),
    "box": (spaces.Box(np.array([[-1, 10]], "f4"), np.array([[1, 12]], "f4")), [[0.5, 12]]),
    "scalar-box": (spaces.Box(0, 2, (), np.float64), 0.5),
    "unbounded-box": (spaces.Box(-np.inf, np.inf, (1,)), [2]),
    "box-bounded-by-the-largest-float": (spaces.Box(np.finfo("f4").min, np.finfo("f4").max, (1,)), [2]),
    "half-bounded-box": (
        spaces.Box(np.array([50, -np.inf], "f4"), np.array([np.inf, -50], "f4")),
        [51.5, -51.5],
    ),
}


class Aim(gym.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space, best):
        self.action_space, self.best = space, np.array(best, float)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, -np.abs(action - self.best).sum(), True, False, {}


@pytest.mark.parametrize("name", ["reinforce", "actor-critic", "ppo"])
@pytest.mark.parametrize("kind", ACTIONS)
def test_every_kind_of_action_is_learned_and_stays_in_its_space(name, kind):
    agent = normalized(name) | {
        "lr": {"start": 0.01, "end": 0},
        "network": {"hidden": [8], "activation": "tanh"},
    }
    agent |= {"initial_std": 0.3}  # with a wide one, clipped actions do best with their mean beyond a bound
    agent |= {"episodes": 32} if name == "reinforce" else {}
    policy = rlcli.load(train(agent, partial(Aim, *ACTIONS[kind]), 2400, 8))
    np.testing.assert_allclose(policy.act(0), ACTIONS[kind][1], atol=0.25)


@pytest.mark.parametrize(
    ("name", "observations", "actions", "message"),
    [
        ("dqn", None, spaces.Box(-1, 1, (1,)), "needs a Discrete action space.*Use ppo"),
        ("q-learning", None, spaces.MultiBinary(2), "needs a Discrete action space"),
        ("ppo", spaces.Dict(words=spaces.Text(5)), None, r"cannot use Text.*env\.wrappers"),
        ("ppo", None, spaces.Tuple([spaces.Text(2)]), "cannot use Text.* in an action space"),
        ("ppo", spaces.Discrete(2**30), None, "more than 16,777,216 values"),
    ],
)
def test_a_space_that_cannot_be_served_is_refused_before_a_folder_exists(
    name, observations, actions, message
):
    with pytest.raises(rlcli.InputError, match=message):
        train(name, partial(Noise, actions, observations=observations), 10)
    assert not Path("runs").exists()


USERS_FILE = """
import gymnasium as gym
from neighbour import PAY

class Hall(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, bonus=0):
        self.bonus = bonus

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PAY + self.bonus, False, False, {}

class Halved(gym.RewardWrapper):
    def reward(self, reward):
        return reward / 2

gym.register("Hall-v0", entry_point=Hall, max_episode_steps=4)
"""


@pytest.mark.parametrize(
    "env",
    [
        {"id": "halls:Hall-v0", "wrappers": ["halls:Halved"], "subprocess": True},
        {"id": "halls.py:Hall", "wrappers": ["halls.py:Halved"], "max_episode_steps": 4},
    ],
    ids=["module", "file"],
)
def test_a_users_code_is_found_from_any_folder_and_later_needs_trust(cli, env, as_another_user):
    for folder in ("project", "elsewhere", "later"):
        Path(folder).mkdir()
    Path("project/halls.py").write_text(USERS_FILE)
    Path("project/neighbour.py").write_text("PAY = 7\n")
    Path("project/job.yaml").write_text(
        yaml.dump(config("q-learning", 20, env=env | {"kwargs": {"bonus": 3}}))
    )
    bare = {"PYTHONPATH": ""}
    trained = cli("train", "../project/job.yaml", "--out", "../run", "--json", cwd="elsewhere", env=bare)
    assert trained.json["mean_return"] == 20
    as_another_user()
    with pytest.raises(rlcli.InputError, match=r"(?s)halls.*--trust"):
        rlcli.evaluate("run")
    assert rlcli.load("run").act(0) in (0, 1)
    assert cli("eval", "../run", "--trust", "--json", cwd="later", env=bare).json["mean_return"] == 20


@pytest.mark.parametrize("env", ["rooms:Hall", "rooms.py:Hall"])
def test_projects_whose_modules_share_names_each_get_their_own(env, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for pay in (1, 100):
        Path(f"{pay}").mkdir()
        Path(f"{pay}/rooms.py").write_text(USERS_FILE.partition("gym.register")[0])
        Path(f"{pay}/neighbour.py").write_text(f"PAY = {pay}\n")
        Path(f"{pay}/job.yaml").write_text(
            yaml.dump(config("sarsa", 4, env={"id": env, "max_episode_steps": 1}))
        )
    try:
        assert [rlcli.train(f"{pay}/job.yaml").mean_return for pay in (1, 100, 1)] == [1, 100, 1]
    finally:
        for name in ("rooms", "neighbour"):
            sys.modules.pop(name, None)


def test_a_bare_name_is_stored_as_its_exact_id():
    stored = yaml.safe_load((train("q-learning", "FrozenLake", 10).run / "config.yaml").read_text())["env"]
    assert (stored["id"], stored["max_episode_steps"]) == ("FrozenLake-v1", 100)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "Cartpole-v1"}, "Did you mean 'CartPole-v1'"),
        ({"id": "Taxi-v1"}, "Did you mean 'Taxi-v4'"),
        ({"id": "q q q"}, r"file\.py:Class"),
        ({"id": "nowhere.py:Env"}, "There is no file"),
        ({"id": "nowhere:Env-v0"}, "No module 'nowhere'"),
        ({"id": "Hopper-v2"}, "Hopper-v2 cannot be made here"),
        ({"id": "FrozenLake-v1", "kwargs": {"is_slipery": False}}, "Did you mean 'is_slippery'"),
        ({"id": "FrozenLake-v1", "kwargs": {"is_slippery": "maybe"}}, "should be true or false"),
        ({"id": "FrozenLake-v1", "kwargs": {"map_name": "5x5"}}, r"refused env\.kwargs"),
        ({"id": "CartPole-v1", "wrappers": ["ClipRewards"]}, "Did you mean 'ClipReward'"),
        ({"id": "CartPole-v1", "wrappers": ["FrameStackObservation"]}, "needs stack_size"),
        ({"id": "CartPole-v1", "wrappers": ["ClipAction"]}, "ClipAction cannot wrap this environment"),
    ],
)
def test_a_mistake_in_naming_an_environment_gets_its_fix(env, message):
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.train(config("dqn", 10, env=env))
    assert not Path("runs").exists()


def test_one_instance_serves_as_the_only_copy():
    env = Noise()
    with pytest.raises(rlcli.InputError, match="takes a function that makes the environment"):
        train("dqn", env, 50)
    assert train("dqn", lambda: env, 50).status == "finished"


@pytest.mark.parametrize("word", ["no", "false", '"false"', "'No'", "off", "0"])
def test_every_way_of_saying_false_turns_slipperiness_off(word):
    _, value = parse_override(f"env.kwargs.is_slippery={word}")
    assert len(made("FrozenLake-v1", kwargs={"is_slippery": value}).unwrapped.P[0][0]) == 1


def test_kwargs_are_typed_by_the_signature():
    received = []

    def make(
        size=5, depth: int | None = None, rate=0.5, flag: Optional[bool] = None,  # noqa: UP045
        language="en", mode=None, **rest,
    ):  # fmt: skip
        received.append([size, depth, rate, flag, language, mode, rest])
        return Corridor()

    kwargs = "{size: 1e3, depth: 2e2, rate: 1e-3, flag: no, language: no, mode: off, passed_on: 'false'}"
    rlcli.train(config("q-learning", 5), [f"env.kwargs={kwargs}"], env=make)
    assert repr(received[-1]) == repr([1000, 200, 0.001, False, "no", "off", {"passed_on": False}])


def test_wrappers_apply_in_order_in_training_and_in_evaluation():
    wrappers = [
        {"ClipReward": {"min_reward": 2, "max_reward": 3}},
        {"name": "gymnasium.wrappers.ClipReward", "kwargs": {"min_reward": 0, "max_reward": 0.5}},
        {"FrameStackObservation": {"stack_size": 3}},
    ]
    result = train("dqn", "CartPole-v1", 100, env={"wrappers": wrappers, "max_episode_steps": 6})
    assert metrics(result)[-1]["rollout/ep_rew_mean"] == rlcli.evaluate(result, episodes=2).mean_return == 3
    assert rlcli.load(result).q_values(np.zeros((3, 4))).shape == (2,)


class Chatty(Corridor):
    def step(self, action):
        *rest, _ = super().step(action)
        info = {
            "count": self.count,
            "flag": np.bool_(self.count == 1),
            "array": np.array([2.5]),
            "text": "hi",
        }
        return *rest, info | {"unsendable": lambda: 0} | ({"won": 1} if self.count == 3 else {})


@pytest.mark.parametrize("subprocess", [False, True])
def test_numbers_in_info_are_logged_as_means(subprocess):
    log = {"every": 12, "info": ["count", "flag", "array", "won", "text"]}
    result = train("q-learning", Chatty, 12, env={"subprocess": subprocess}, log=log)
    logged = {key: value for key, value in metrics(result)[-1].items() if key.startswith("info/")}
    assert logged == pytest.approx({"info/count": 2, "info/flag": 1 / 3, "info/array": 2.5, "info/won": 1})


def test_subprocesses_teach_the_same_weights():
    results = [
        train("dqn", "Taxi-v4", 300, 2, {"subprocess": apart, "max_episode_steps": 20})
        for apart in (False, True)
    ]
    assert weights(results[0]) == weights(results[1])


@pytest.mark.parametrize(
    ("fate", "message"), [("raises", "(?s)in step.*the sensor broke"), ("dies", "exit status 7")]
)
def test_a_failure_in_a_subprocess_reaches_the_user(fate, message):
    trainer = os.getpid()

    class Fragile(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            if os.getpid() == trainer:
                return 0, 0.0, True, False, {}
            if fate == "dies":
                os._exit(7)
            raise OSError("the sensor broke")

    with pytest.raises(Exception, match=message):
        train("dqn", Fragile, 50, env={"subprocess": True})
