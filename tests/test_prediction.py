"""Learning the values of a fixed policy, and the error reported for them."""

import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import AGENTS, CRITIC, LINEAR, NORMALIZED, Corridor, Matching, Noise, OneState, metrics, train

import rlcli

TD = LINEAR | {"policy": "random", "lr": {"start": 0.03, "end": 0}}
NETWORK = CRITIC | NORMALIZED | {"lr": {"start": 0.01, "end": 0}}
V_LEARNERS = {
    "td": TD | {"method": "td"},
    "monte-carlo": TD | {"method": "monte-carlo"},
    "lstd": TD | {"method": "lstd"},
    "replay": TD | {"method": "td", "replay": True, "buffer_size": 24_000, "batch_size": 1},
    "critic": NETWORK,
}
Q_LEARNERS = {
    "sarsa": TD | {"method": "sarsa"},
    "expected-sarsa": TD | {"method": "expected-sarsa", "shape": "state-action"},
    "lstd-q": TD | {"method": "lstd", "shape": "all-actions"},
    "critic-q": NETWORK | {"critic": "q"},
}
LEARNERS = V_LEARNERS | Q_LEARNERS


class TwoChoices(Corridor):
    """Two steps, each of which pays its action: 0 or 1."""

    def __init__(self):
        super().__init__((0, 0))

    def step(self, action):
        state, _, *rest = super().step(action)
        return state, float(action), *rest


def check_values(result, name, chance):
    """`chance` is that of action 1."""
    policy = rlcli.load(result)
    np.testing.assert_allclose([policy.value(0), policy.value(1)], [1.9 * chance, chance], atol=0.07)
    if name in Q_LEARNERS:
        taken = [1] if chance == 1 else [0, 1]
        np.testing.assert_allclose(policy.q_values(0)[taken], np.add(taken, 0.9 * chance), atol=0.07)


@pytest.mark.parametrize("name", LEARNERS)
def test_the_values_of_the_random_policy(name):
    result = train(LEARNERS[name], TwoChoices, 12_000, 16, eval={"every": None, "episodes": 200})
    check_values(result, name, 0.5)
    # What is left of the error is the spread of the returns themselves.
    assert result.value_error == pytest.approx(np.sqrt((0.25 * (1 + 0.81) + 0.25) / 2), rel=0.08)


@pytest.mark.parametrize("name", ["td", "critic", "expected-sarsa", "critic-q"])
@pytest.mark.parametrize("stochastic", [False, True])
def test_the_values_of_a_checkpoint_which_is_not_needed_afterwards(name, stochastic):
    followed = train(AGENTS["q-learning"] | {"epsilon": 0.4}, TwoChoices, 400)
    agent = LEARNERS[name] | {"policy": str(followed.run), "stochastic": stochastic}
    result = train(agent, TwoChoices, 12_000, 16)
    shutil.rmtree(followed.run)
    check_values(result, name, 0.8 if stochastic else 1)
    if not stochastic:
        assert result.value_error < 0.02
        assert rlcli.evaluate(result, env=TwoChoices, episodes=5).returns == [2] * 5


@pytest.mark.parametrize("followed", ["dqn-everything", "ppo"])
def test_a_networks_policy_is_followed_with_its_own_normaliser(followed):
    trained = train(followed, Noise, 300)
    theirs = rlcli.load(trained)
    ours = rlcli.load(train(NETWORK | {"policy": str(trained.checkpoint)}, Noise, 100))
    observations = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    actions = [theirs.act(observation) for observation in observations]
    assert [ours.act(observation) for observation in observations] == actions and len(set(actions)) > 1


@pytest.mark.parametrize("name", V_LEARNERS)
def test_state_values_need_no_discrete_actions(name):
    class Paid(gym.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.Box(2, 4, (2,))

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, action.mean(), True, False, {}

    policy = rlcli.load(train(V_LEARNERS[name], Paid, 6400, 16))
    assert policy.value(0) == pytest.approx(3, abs=0.1)
    with pytest.raises(NotImplementedError, match="no action values"):
        policy.q_values(0)


def test_the_error_is_the_root_mean_square_against_discounted_returns():
    result = train(TD | {"lr": 1e-12}, partial(Corridor, (5, 0, 1)), 30)
    assert result.value_error == pytest.approx(np.sqrt(np.mean(np.square([5.81, 0.9, 1]))))
    assert metrics(result)[-1]["eval/value_error"] == result.value_error


def test_returns_that_a_time_limit_cut_short_are_left_out_of_the_error():
    long, short = (train(V_LEARNERS["lstd"], OneState, 500, env={"max_episode_steps": n}) for n in (100, 5))
    assert 0 < long.value_error < 0.1  # at most 1% of a return of 10
    assert short.value_error is None


def test_the_best_checkpoint_of_a_prediction_is_the_most_accurate():
    result = train(TD | {"lr": 0.9}, TwoChoices, 200, seed=0, eval={"every": 20, "episodes": 20})
    errors = [row["eval/value_error"] for row in metrics(result)]
    best = rlcli.evaluate(result, best=True, env=TwoChoices, episodes=20, seed=0)
    assert best.value_error == min(errors) < errors[-1]


def test_a_policy_for_other_spaces_or_a_missing_one_is_refused():
    other = train("q-learning", Matching, 50)
    with pytest.raises(rlcli.InputError, match=r"agent\.policy was trained on"):
        train(TD | {"policy": str(other.run)}, TwoChoices, 10)
    with pytest.raises(rlcli.InputError, match="nowhere"):
        train(TD | {"policy": "nowhere"}, TwoChoices, 10)
