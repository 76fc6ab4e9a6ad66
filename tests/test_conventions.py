"""Environments written the ways that users write them are read as they were meant."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures import cases, tiny
from probes import made

import rlcli
from rlcli.envs.check import Trial
from rlcli.store import checkpoints

CASES = Path(cases.__file__)


class Notices(rlcli.Watcher):
    def __init__(self):
        self.heard = []

    def notice(self, text):
        self.heard += [] if text.startswith("Compiling") else [text]


def train(name, agent="ppo", steps=8000, watcher=None, **env):
    config = {"env": {"id": f"{CASES}:{name}"} | env, "agent": agent, "steps": steps}
    return rlcli.train(config, watcher=watcher)


@pytest.mark.parametrize("name", ["BareNumber", "ArrayReward", "summed_rewards"])
def test_one_number_is_one_number_and_a_users_wrapper_has_the_last_word(name):
    assert train(name).mean_return == 10


def test_a_vector_reward_is_refused_before_a_folder_exists():
    with pytest.raises(rlcli.InputError, match=r"must be one number.*Combine them in a wrapper"):
        train("TwoRewards")
    assert not Path("runs").exists()


def test_loose_bounds_get_one_notice():
    assert train("LooseBounds", watcher=(notices := Notices())).mean_return == 10
    assert len(notices.heard) == 1 and "beyond its declared bounds of 0 to 1" in notices.heard[0]


@pytest.mark.parametrize("agent", ["ppo", "dqn", "linear-vfa"])
@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("MaskMethod", {}),
        ("MaskInObservation", {}),
        ("MaskInObservation", {"wrappers": ["FlattenObservation"]}),
    ],
)
def test_a_forbidden_action_is_never_taken_however_the_mask_is_given(name, env, agent):
    result = train(name, agent, 5000, **env)
    assert result.mean_return == 10 and result.random_return < 10
    assert max(row.get("rollout/return", 0) for row in tiny.rows(result)) <= 10


def test_a_loaded_policy_reads_a_mask_from_the_observation():
    policy = rlcli.load(train("MaskInObservation", steps=5000))
    seen = [{"observation": np.ones(1), "action_mask": np.array(mask)} for mask in ([1, 1, 0], [1, 0, 0])]
    assert [policy.act(one) for one in seen] == policy.act_batch(seen).tolist() == [1, 0]
    assert policy.act_batch({key: np.stack([one[key] for one in seen]) for key in seen[0]}).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("copies", "said"), [(1, "the one copy is also evaluated"), (2, "process of its own")]
)
@pytest.mark.parametrize("name", ["SharedSimulator", "OneLicence"])
def test_copies_that_cannot_live_together_are_kept_apart(name, copies, said):
    result = train(name, watcher=(notices := Notices()), num_envs=copies)
    assert said in notices.heard[0]
    assert result.mean_return == rlcli.evaluate(result, episodes=20).mean_return == 10
    assert {row["rollout/ep_len_mean"] for row in tiny.rows(result)} == {10}


@pytest.mark.parametrize("validation", [None, {"max_episode_steps": 5}])
def test_evaluating_on_the_only_copy_leaves_training_as_it_was(validation):
    def weights(name, every, out, stop_at=None):
        scoring = {"every": every, "episodes": 2, "env": validation}
        result = tiny.train(out, tiny.config("ppo", f"{CASES}:{name}", eval=scoring), stop_at)
        return rlcli.load(rlcli.resume(result)).agent.policy_state()

    expected = weights("Pick", None, "plain")
    np.testing.assert_equal(weights("OneLicence", 33, "often"), expected)
    np.testing.assert_equal(weights("OneLicence", 33, "stopped", stop_at=95), expected)
    assert [row["step"] for row in tiny.rows("often") if "eval/mean_reward" in row][:3] == [40, 70, 100]


class OnePort(cases.Pick):
    def __init__(self):
        os.close(os.open("port", os.O_CREAT | os.O_EXCL))

    def close(self):
        os.remove("port")


def test_one_copy_on_the_whole_machine_trains_seeds_in_turn_and_refuses_more_copies():
    config = tiny.config("ppo", f"{__file__}:OnePort")
    assert rlcli.train(config, seeds=2, out="group").status == "finished"
    with pytest.raises(rlcli.InputError, match=r"even in another process\. Set env\.num_envs=1"):
        rlcli.train(config, ["env.num_envs=2"])


def test_every_copy_of_a_run_gets_the_one_random_map():
    def maps(seed):
        found = set()

        def make():
            env = gym.make("FrozenLake-v1", map_name=None)
            found.add(env.unwrapped.desc.tobytes())
            return env

        result = rlcli.train(tiny.config(env={"num_envs": 3}, seed=seed), env=make)
        rlcli.evaluate(result, env=make, episodes=1)
        return found

    assert len(maps(1)) == 1 and maps(1) == maps(1) != maps(2)


class OwnGenerator(cases.Pick):
    def __init__(self):
        self.rng = np.random.default_rng()

    def observe(self):
        return self.rng.random(1, np.float32)


def test_copies_with_unseeded_generators_differ_from_each_other_and_repeat_with_the_run():
    def rows(out):
        result = tiny.train(out, tiny.config("ppo", {"id": f"{__file__}:OwnGenerator", "num_envs": 3}), 100)
        return checkpoints.load(max(result.run.glob("resume/step*"))).state["envs"]["observations"]

    assert len(set(first := rows("a").ravel().tolist())) == 3 and rows("b").ravel().tolist() == first


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def test_registered_wrappers_lie_outside_the_time_limit():
    wrapper = gym.envs.registration.WrapperSpec("Twice", f"{__name__}:Twice", {})
    gym.register("Twice-v0", cases.Year, max_episode_steps=6, additional_wrappers=(wrapper,))

    def length(env):
        env.reset(seed=0)
        return next(steps for steps in range(1, 20) if env.step(0)[3])

    assert length(made("Twice-v0")) == length(gym.make("Twice-v0")) == 3


def test_lists_become_what_a_signature_asks_for():
    class Typed(cases.Pick):
        def __init__(self, walls: list[tuple[int, int]], weights: np.ndarray, size=(3, 3), names=None):
            assert (walls, size, names, weights.shape) == ([(0, 1)], (4, 4), ["a"], (2,))

    kwargs = {"walls": [[0, 1]], "weights": [1, 2], "size": [4, 4], "names": ["a"]}
    assert rlcli.train(tiny.config(env={"kwargs": kwargs}), env=Typed).status == "finished"


def test_older_atari_ids_take_tuples():
    pytest.importorskip("ale_py")
    resize = {"name": "ResizeObservation", "kwargs": {"shape": [3, 2]}}
    assert Trial(made("MsPacman-v4", kwargs={"frameskip": [2, 5]})).spaces.observations.stacked_frames == 4
    screen = {"name": "AtariPreprocessing", "kwargs": {"frame_skip": 1}}
    assert made("MsPacman-v4", wrappers=[screen, resize]).reset(seed=0)[0].shape == (3, 2)


PRICES = """
import numpy as np
from fixtures.cases import Pick

class Prices(Pick):
    def __init__(self, csv, split):
        assert split == "train"
        self.prices = np.loadtxt(csv)
"""


def test_a_data_file_is_found_beside_the_config_from_any_folder(monkeypatch):
    Path("project/train").mkdir(parents=True)
    Path("project/market.py").write_text(PRICES)
    Path("project/prices.csv").write_text("1\n2\n")
    Path("project/c.yaml").write_text(
        "env: {id: market.py:Prices, kwargs: {csv: prices.csv, split: train}}\nagent: ppo\nsteps: 1500"
    )
    run = rlcli.train("project/c.yaml").run.resolve()
    monkeypatch.chdir("project/train")
    assert rlcli.resume(run, steps=1600).steps == 1600


class Scenarios(cases.Pick):
    def reset(self, *, seed=None, options=None):
        assert seed is None or (seed < 10 and not hasattr(self, "t"))
        return super().reset(seed=seed)


def test_a_setting_seeds_once_only():
    config = tiny.config("ppo", {"id": f"{__file__}:Scenarios", "seed_every_episode": False, "num_envs": 2})
    resumed = rlcli.resume(tiny.train("stopped", config, stop_at=100))
    assert tiny.outcome(resumed) == tiny.outcome(tiny.train("unbroken", config))
    assert len(set(rlcli.evaluate(resumed, episodes=50, stochastic=True).returns)) > 1


def test_settings_that_can_never_update_are_refused_first():
    with pytest.raises(rlcli.InputError, match=r"could never learn.*agent\.rollout_steps"):
        train("Pick", {"name": "ppo", "rollout_steps": 1024}, 100_000, num_envs=256)
    assert not Path("runs").exists()
