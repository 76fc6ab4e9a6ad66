"""Validation, the ways to stop, and the diagnosis."""

import itertools
import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures import cases, tiny

import rlcli
from rlcli.store.folder import RunFolder
from rlcli.training import lifecycle

PICK = {"env": f"{cases.__file__}:Pick", "agent": "ppo", "steps": 30_000, "eval": {"every": 1000}}


def test_a_confirmed_target_ends_the_run_as_finished(cli):
    words = "env=CartPole-v1", "agent=ppo", "eval.every=2000", "stop.return=300"
    result = cli("train", *words, "--out", "run", "--json").json
    assert (result["status"], result["stopped_by"], result["diagnosis"]) == ("finished", "return", [])
    assert result["steps"] < 50_000 and result["checkpoint"].endswith("final.safetensors")
    assert rlcli.evaluate("run").mean_return > 250 > 40 > result["random_return"]
    assert rlcli.compare("run").groups[0].seeds == 1
    assert rlcli.resume("run").steps == result["steps"]


def test_a_lucky_evaluation_reaches_no_target():
    class Coin(cases.Pick):
        length = 1

        def reward(self, action):
            return float(self.np_random.random() < 0.5)

    def run(seed):
        return rlcli.train(tiny.config(stop={"return": 1}, seed=seed), env=Coin)

    lucky = [result for result in map(run, range(4)) if result.mean_return == 1]
    assert lucky and {result.stopped_by for result in lucky} == {"steps"}


def test_patience_counts_evaluations_without_a_better_score_across_a_resume():
    result = rlcli.train(PICK, ["stop.patience=3"], out="unbroken")
    scores = [row["eval/mean_reward"] for row in tiny.rows(result) if "eval/mean_reward" in row]
    assert result.stopped_by == "patience" and scores.index(max(scores)) == len(scores) - 4
    rlcli.train(PICK, ["stop.patience=3"], out="run", callback=lambda row: row["step"] >= result.steps - 1500)
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(result)
    assert rlcli.resume("run", ["stop.patience=null", "steps=9000"]).stopped_by == "steps"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["stop.patience=40"], "needs 41 evaluations before the last step, and there would be 29"),
        (["stop.return=5", "eval.every=null"], "stop.return can never fire: eval.every is null"),
        (["stop.return=5", "agent=critic"], "a prediction's policy is fixed"),
        (["stop.seconds=0"], "should be greater than 0"),
        (["eval.env.id=CartPole-v1"], r"eval\.env's observation space is Box\(4,\)"),
        (["eval.env.kwarg={}"], r"In eval\.env, .*Did you mean 'kwargs'"),
        (["eval.env.kwargs.year=1"], r"eval\.env\.kwargs: unknown key 'year'"),
    ],
)
def test_what_cannot_work_is_refused_before_training(overrides, message):
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.train(PICK, overrides)
    assert not Path("runs").exists()


def test_a_time_budget_ends_its_schedules_and_its_pace_repeats_the_run(monkeypatch):
    """On a clock of the environment's own, whose steps grow slower."""
    now, steps = [0.0], itertools.count()

    class Slowing(cases.Pick):
        def step(self, action):
            now[0] += 1e-3 * (1 + next(steps) / 10_000)
            return super().step(action)

    monkeypatch.setattr(lifecycle, "_without_compiling", lambda _: lambda: now[0] + 1e-9)
    monkeypatch.setattr("rlcli.training.loop._SLICE_SECONDS", 1e-3)
    config = {"agent": "dqn", "stop": {"seconds": 20}, "eval": {"every": 3000}}
    timed = rlcli.train(config, env=Slowing, out="timed")
    assert timed.stopped_by == "seconds" and 19 < now[0] < 21
    assert tiny.rows(timed)[-1]["train/learning_rate"] == pytest.approx(5e-5, rel=0.3)
    halfway = min(RunFolder(timed.run).metrics(), key=lambda row: abs(row["time/time_elapsed"] - 10))
    assert halfway["train/learning_rate"] == pytest.approx(5.25e-4, rel=0.1)

    again = rlcli.train(config, ["stop.pace=timed"], env=Slowing)
    assert tiny.rows(again) == tiny.rows(timed)
    np.testing.assert_equal(*(rlcli.load(run).agent.policy_state() for run in (again, timed)))


class Memorised(cases.Pick):
    """A year is a fixed sequence of noise, in which each reward can only be learned by heart."""

    observation_space = cases.spaces.Box(-9, 9, (8,), np.float32)
    length = 40

    def __init__(self, year=0, has_signal=False):
        self.noise = np.random.default_rng(year).normal(size=(self.length + 1, 9)).astype(np.float32)
        self.column = 0 if has_signal else 8

    def observe(self):
        return self.noise[self.t, :8]

    def reward(self, action):
        return float(action == (self.noise[self.t, self.column] > 0))


@pytest.mark.parametrize("has_signal", [False, True])
def test_validation_gives_every_score_and_overfitting_is_named(has_signal, cli):
    env = {"id": f"{__file__}:Memorised", "kwargs": {"has_signal": has_signal}}
    config = {"env": env, "agent": "ppo", "steps": 15_000, "eval": {"env": {"kwargs": {"year": 1}}}}
    result = rlcli.train(config, out="run")
    assert result.train_return > 36 and (result.mean_return > 31) == has_signal
    assert ("come apart" in " ".join(result.diagnosis)) != has_signal
    assert result.mean_return == rlcli.evaluate(result, episodes=10, seed=0).mean_return
    assert result.mean_return == rlcli.compare(result).groups[0].mean_return
    assert rlcli.evaluate(result, overrides=["env.kwargs.year=0"]).mean_return > 36
    shown = cli("resume", "run", env={"PYTHONPATH": os.pathsep.join(sys.path)}).out
    assert f"Training {result.train_return:g}, validation {result.mean_return:g}" in shown


def test_another_id_for_validation_keeps_its_own_time_limit_and_is_not_the_factory():
    scoring = {"env": {"id": "CartPole-v0"}, "every": None}
    for out, env in (("named", None), ("made", lambda: gym.make("CartPole-v1"))):
        config = {"env": "CartPole-v1", "agent": "ppo", "steps": 15_000, "eval": scoring}
        result = rlcli.train(config, out=out, env=env)
        assert (
            result.train_return > 200 == result.mean_return == rlcli.evaluate(result, episodes=3).mean_return
        )


def test_raising_one_limit_while_the_other_binds_is_refused():
    with pytest.raises(rlcli.InputError, match=r"used up its steps\. To train it further, add steps=N"):
        rlcli.resume(tiny.train("run"), ["stop.seconds=5"])


class NoReward(cases.Pick):
    def reward(self, action):
        return 0.0


class Blind(cases.Pick):
    def observe(self):
        return np.zeros(1, np.float32)


class Deaf(cases.Pick):
    def reward(self, action):
        return super().reward(0)


@pytest.mark.parametrize(
    ("env", "overrides", "cause"),
    [
        (NoReward, [], "The reward never varied"),
        (Blind, [], "The observation never changed"),
        (Deaf, [], "Actions have no effect"),
        (None, ["agent.lr=3", "agent.entropy=0"], "entropy collapsed"),
    ],
)
def test_a_run_that_has_not_learned_says_why(env, overrides, cause):
    result = rlcli.train({"env": "CartPole-v1", "agent": "ppo", "steps": 5000}, overrides, env=env)
    assert len(result.diagnosis) == 2 and "has not learned" in result.diagnosis[0]
    assert cause in result.diagnosis[1]


def test_a_score_that_is_still_rising_is_told_to_go_on():
    result = rlcli.train(PICK, ["agent.lr=1e-5", "steps=12000"])
    assert result.diagnosis == ["The score was still rising. Train further: resume it with steps=24000."]


def test_a_fall_from_the_best_score_points_to_it():
    falling = ["steps=12000", "agent.entropy={start: 0, end: 1000}", "agent.lr=1e-2", "eval.actions=sampled"]
    result = rlcli.train(PICK, [*falling, "agent.entropy.fraction=2000", "agent.rollout_steps=128"])
    assert "fell from its best" in result.diagnosis[-1] and "--best" in result.diagnosis[-1]


@pytest.mark.parametrize("preset", ["dqn_cartpole", "ppo_pendulum", "linear_taxi"])
def test_a_healthy_run_gets_no_diagnosis(preset):
    result = rlcli.train(preset)
    assert result.diagnosis == [] and result.random_return < result.mean_return
