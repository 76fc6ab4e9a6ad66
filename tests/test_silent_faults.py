"""Faults that would let an agent learn the wrong thing without a word, ruled out for every agent."""

import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from probes import (
    AGENTS,
    CONTROL,
    DQN,
    NORMALIZED,
    ONE_OF_EACH,
    Corridor,
    Matching,
    Noise,
    OneState,
    assemble,
    config,
    drive,
    learned,
    metrics,
    train,
    weights,
)  # fmt: skip
from safetensors.numpy import load_file

import rlcli
from rlcli.engines.compiled.network import CompiledMLP

every_agent = pytest.mark.parametrize("name", AGENTS)
one_of_each = pytest.mark.parametrize("name", ONE_OF_EACH)


@every_agent
def test_a_time_limit_is_no_end(name):
    policy = learned(name, OneState, 4000, 4, {"max_episode_steps": 5})
    # REINFORCE never bootstraps, so its baseline is the mean of the five returns to go.
    expected = np.mean([10 * (1 - 0.9**k) for k in range(1, 6)]) if name == "reinforce" else 10
    assert policy.value(0) == pytest.approx(expected, rel=0.03)


@every_agent
def test_a_termination_never_bootstraps_even_at_the_time_limit(name):
    policy = learned(name, partial(OneState, lasts=1), 1600, 4, {"max_episode_steps": 1})
    assert policy.value(0) == pytest.approx(1, abs=0.03)


@every_agent
def test_values_are_discounted_and_stop_at_the_end_of_their_episode(name):
    """The large first reward would show in the last states' values if the next episode leaked in."""
    policy = learned(name, partial(Corridor, (5, 0, 0, 1)), 4000, 4)
    np.testing.assert_allclose([policy.value(s) for s in range(4)], [5.729, 0.81, 0.9, 1], atol=0.05)


@pytest.mark.parametrize("name", CONTROL)
def test_the_paying_action_is_chosen_in_spaces_that_do_not_start_at_0(name):
    shifted = train(name, partial(Matching, -7, 4), 1600, 4)
    assert [rlcli.load(shifted).act(state) for state in (-7, -6, -5)] == [4, 5, 6]
    assert weights(shifted) == weights(train(name, Matching, 1600, 4))


@one_of_each
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_values_come_in_the_tasks_own_units(name, scale):
    agent = AGENTS[name] | ({} if name == "q-learning" else NORMALIZED)
    policy = learned(agent, partial(Corridor, (0, -scale)), 1600, 4)
    assert policy.value(0) == pytest.approx(-0.9 * scale, rel=0.05)


@one_of_each
@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("limit", [None, 3])
def test_no_step_spans_a_reset(name, copies, limit, monkeypatch):
    kind, seen = type(assemble(AGENTS[name], Corridor)[0]), []
    observe = kind.observe

    def spy(agent, step):
        seen.append([step.observations.ravel().tolist(), step.next_observations.ravel().tolist()])
        observe(agent, step)

    monkeypatch.setattr(kind, "observe", spy)
    make = partial(Corridor, (1,) * (9 if limit else 3))
    result = train(name, make, 24 * copies, copies, {"max_episode_steps": limit}, log={"every": 3 * copies})
    assert seen == [[[s] * copies, [s + 1] * copies] for s in (0, 1, 2) * 8]
    assert [row["rollout/ep_len_mean"] for row in metrics(result)] == [3] * 8


class InPlace(gym.Wrapper):
    """Hands out the same observation array and the same mask array every time."""

    def __init__(self, env):
        super().__init__(env)
        self.observation, self.info = np.zeros(3, np.float32), {"action_mask": np.zeros(3, np.int8)}

    def reuse(self, observation, *rest):
        self.observation[:], self.info["action_mask"][:] = observation, rest[-1]["action_mask"]
        return self.observation, *rest[:-1], self.info

    def reset(self, **kwargs):
        return self.reuse(*self.env.reset(**kwargs))

    def step(self, action):
        return self.reuse(*self.env.step(action))


def small(name):
    """Few enough features for least squares to be quick."""
    return AGENTS[name] | (
        {"features": {"name": "tiles", "tiles": 2, "tilings": 2}} if "features" in AGENTS[name] else {}
    )


@every_agent
def test_arrays_changed_in_place_teach_the_same_as_copies(name):
    plain = train(small(name), partial(Noise, masked=True), 200, 2)
    assert weights(train(small(name), lambda: InPlace(Noise(masked=True)), 200, 2)) == weights(plain)


class Keyed(gym.ObservationWrapper):
    def __init__(self, env, declared, returned):
        super().__init__(env)
        self.observation_space = spaces.Dict([(key, spaces.Box(-1, 1, (1,))) for key in declared])
        self.returned = returned

    def observation(self, observation):
        return {key: observation[["abc".index(key)]] for key in self.returned}


@one_of_each
def test_the_order_of_a_dicts_keys_changes_nothing(name):
    ordered = train(name, lambda: Keyed(Noise(), "abc", "abc"), 100)
    assert weights(train(name, lambda: Keyed(Noise(), "cab", "bca"), 100)) == weights(ordered)


class Tempting(gym.Env):
    """Two steps that each cost 1, and always a masked action whose untouched value looks better."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)
    MASKS = ([1, 1, 0], [0, 1, 1], [0, 0, 0])

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {"action_mask": np.array(self.MASKS[0], np.int8)}

    def step(self, action):
        assert self.MASKS[self.count][action]
        self.count += 1
        return self.count % 2, -1.0, self.count == 2, False, {"action_mask": np.array(self.MASKS[self.count])}


@every_agent
def test_a_masked_action_is_never_taken_and_never_counts_in_a_target(name):
    result = train(name, Tempting, 2400, 4)
    policy = rlcli.load(result)
    values = [policy.value(state, Tempting.MASKS[state]) for state in (0, 1)]
    np.testing.assert_allclose(values, [-1.9, -1], atol=0.05)
    assert rlcli.evaluate(result, env=Tempting, episodes=20, stochastic=True).mean_return == -2
    assert policy.act(1, [0, 0, 1]) == 2


def passed(every, copies, steps):
    return [step for step in range(copies, steps + 1, copies) if step // every > (step - copies) // every]


@one_of_each
def test_each_interval_of_the_loop_fires_once_whenever_its_count_is_passed(name):
    result = train(
        name, Corridor, 100, 3,
        log={"every": 7}, eval={"every": 25, "episodes": 1}, checkpoint={"every": 22, "keep": 99},
    )  # fmt: skip
    rows = metrics(result)
    assert [row["step"] for row in rows if "eval/mean_reward" in row] == passed(25, 3, 102)
    assert [row["step"] for row in rows] == sorted({*passed(7, 3, 102), *passed(25, 3, 102)})
    assert [rlcli.load(path).steps for path in periodic(result)] == passed(22, 3, 102)


def periodic(result):
    found = (path for path in result.checkpoint.parent.glob("*.safetensors") if path.stem[-1].isdigit())
    return sorted(found, key=lambda path: rlcli.load(path).steps)


@pytest.mark.parametrize(
    ("copies", "train_every", "target_every"), [(1, 3, 7), (4, 3, 7), (3, 10, 2), (5, 1, 12)]
)
def test_each_interval_of_dqn_fires_once_whenever_its_count_is_passed(copies, train_every, target_every):
    copied = []

    class Counting(CompiledMLP):
        def follow(self, source, tau=1.0):
            copied.append(tau)
            super().follow(source, tau)

    settings = DQN | {"train_every": train_every, "target_every": target_every, "updates": 2, "tau": 0.5}
    agent, envs = assemble(settings | {"learning_starts": 11}, Noise, copies, Counting)
    for _ in drive(agent, envs, 30):
        assert agent.updates == 2 * sum(step % train_every == 0 for step in range(12, agent.steps + 1))
        assert len(copied) == agent.steps // target_every


class LateRewards(gym.Env):
    """Nothing varies for 400 steps. After that, action 1 pays."""

    observation_space, action_space, total = spaces.Box(-9, 9, (2,)), spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        return np.array([0, 3], np.float32), {}

    def step(self, action):
        self.total += 1
        return np.array([0, 3], np.float32), float(self.total > 400 and action == 1), True, False, {}


@pytest.mark.parametrize("name", CONTROL)
def test_learning_survives_batches_with_no_variance(name):
    agent = small(name) | ({} if "features" in AGENTS[name] else NORMALIZED)
    agent |= {"normalize_advantages": True} if "normalize_advantages" in agent else {}
    result = train(agent, LateRewards, 1000)
    assert all(np.isfinite(array).all() for array in load_file(result.checkpoint).values())
    assert rlcli.load(result).act([0, 3]) == 1


class Poisoned(gym.Env):
    """Its 1,501st step returns `value` as the reward or in the observation."""

    observation_space, action_space, total = spaces.Box(-1, 1, (2,)), spaces.Discrete(2), 0

    def __init__(self, part, value):
        self.part, self.value = part, float(value)

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.total += 1
        found = {self.part: self.value} if self.total == 1501 else {}
        return (
            np.array([0, found.get("observation", 0)]),
            found.get("reward", 1),
            self.total % 4 == 0,
            False,
            {},
        )


@one_of_each
@pytest.mark.parametrize(("part", "value"), [("reward", "inf"), ("observation", "nan")])
def test_a_number_that_is_not_finite_stops_the_run_and_is_named(name, part, value):
    with pytest.raises(rlcli.JobError, match=f"step 1,501: .*{part}.*{value}.*from step 1,000") as caught:
        train(name, partial(Poisoned, part, value), 2000, checkpoint={"every": 1000})
    assert caught.value.result.status == "failed"
    assert np.isfinite(rlcli.load(caught.value.result.checkpoint).value([0, 0]))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("name", [*ONE_OF_EACH[:-1], "dqn-everything"])
def test_weights_that_overflow_stop_the_run(name, engine):
    agent = AGENTS[name] | {"lr": 1e30, "network": {"hidden": [8], "activation": "relu"}}
    with pytest.raises(rlcli.JobError, match=r"step \d+: .*NaN or infinite.*agent\.lr"):
        train(agent, Noise, 500, engine=engine)


def test_the_command_exits_1_at_a_nan_and_keeps_the_last_good_checkpoint(cli):
    env = {"id": f"{__file__}:Poisoned", "kwargs": {"part": "reward", "value": "nan"}}
    Path("nan.yaml").write_text(yaml.dump(config("dqn", 2000, env=env, checkpoint={"every": 1000})))
    said = " ".join(cli("train", "nan.yaml", "--out", "run", status=1).err.split())
    assert "step 1,501" in said and "reward of nan" in said and "Traceback" not in said
    [kept] = Path("run/checkpoints").glob("*1000.safetensors")
    assert np.isfinite(rlcli.load(kept).value([0, 0]))


@every_agent
def test_evaluating_logging_and_saving_more_often_change_nothing(name):
    rare = train(small(name), Noise, 200, 2)
    often = train(
        small(name),
        Noise,
        200,
        2,
        eval={"every": 30, "episodes": 2},
        log={"every": 7},
        checkpoint={"every": 90},
    )
    assert weights(often) == weights(rare)


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(0.001)
        return self.env.step(action)


@pytest.mark.parametrize("name", ONE_OF_EACH[:-1])
def test_a_slower_environment_changes_nothing(name):
    slow = train(name, lambda: Slow(Noise()), 150, checkpoint={"seconds": 0.01})
    assert weights(slow) == weights(train(name, Noise, 150))


@one_of_each
def test_an_early_checkpoint_repeats_its_logged_score(name):
    agent = AGENTS[name] | ({} if name == "q-learning" else NORMALIZED)
    result = train(
        agent, "CartPole-v1", 1200, seed=5, eval={"every": 400, "episodes": 3}, checkpoint={"every": 400}
    )
    logged = metrics(result)[0]
    again = rlcli.evaluate(periodic(result)[0], episodes=3, seed=5)
    assert (again.steps, again.mean_return) == (400, logged["eval/mean_reward"])
    assert again.value_error == logged.get("eval/value_error")


@one_of_each
def test_with_no_time_limit_evaluation_stops_at_the_cap(name):
    result = train(name, OneState, 20, eval={"every": None, "episodes": 2, "max_steps": 37})
    again = rlcli.evaluate(result, env=OneState, episodes=2)
    assert (result.mean_return, again.lengths, again.cap, again.capped) == (37, [37, 37], 37, 2)


def test_the_commands_state_the_cap(cli):
    agent, evaluation = AGENTS["q-learning"], {"every": None, "episodes": 1, "max_steps": 321}
    Path("cliff.yaml").write_text(yaml.dump(config(agent, 5, env={"id": "CliffWalking-v1"}, eval=evaluation)))
    assert "stop at 321 steps" in " ".join(cli("train", "cliff.yaml", "--out", "run").err.split())
    evaluated = cli("eval", "run", "--episodes", 1)
    assert "cap of 321 steps" in " ".join((evaluated.err + evaluated.out).split())
