"""Problems whose answers are known: each is worked out here, then reached by the agents themselves."""

import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import ACTOR_CRITIC, CRITIC, DQN, LINEAR, NORMALIZED, REINFORCE, learned, metrics, train

import rlcli


class Table(gym.Env):
    """`outcomes[state][action]` lists equally likely pairs of the next state (None ends it) and reward."""

    def __init__(self, outcomes, starts, observations=None):
        self.outcomes, self.starts = outcomes, starts
        self.action_space = spaces.Discrete(len(outcomes[0]))
        self.observation_space, self.seen = spaces.Discrete(len(outcomes)), range(len(outcomes))
        if observations is not None:
            self.observation_space, self.seen = spaces.Box(0, 1, observations[0].shape), list(observations)

    def reset(self, *, seed=None, options=None):
        self.choose = random.Random(seed).choice
        self.state = self.choose(self.starts)
        return self.seen[self.state], {}

    def step(self, action):
        self.state, reward = self.choose(self.outcomes[self.state][action])
        return self.seen[self.state or 0], reward, self.state is None, False, {}


def model(outcomes):
    """P[s, a, s'] and R[s, a]."""
    p, r = np.zeros((len(outcomes), len(outcomes[0]), len(outcomes))), np.zeros(np.shape(outcomes)[:2])
    for s, a in np.ndindex(r.shape):
        for following, reward in outcomes[s][a]:
            r[s, a] += reward / len(outcomes[s][a])
            if following is not None:
                p[s, a, following] += 1 / len(outcomes[s][a])
    return p, r


def values_of(outcomes, chances):
    """Undiscounted, for a policy that takes each action with the same chance everywhere."""
    p, r = model(outcomes)
    return np.linalg.solve(np.eye(len(r)) - np.einsum("sat,a->st", p, chances), r @ chances)


def optimal_q(p, r, gamma):
    q = np.zeros_like(r)
    while abs((improved := r + gamma * p @ q.max(1)) - q).max() > 1e-10:
        q = improved
    return q


def walk(states, reach):
    """Action 0 jumps left by up to `reach`, and 1 right. Leaving pays -1 on the left and 1 on the right."""

    def land(s):
        return (s, 0) if 0 <= s < states else (None, 1 if s > 0 else -1)

    return [[[land(s + way * k) for k in range(1, reach + 1)] for way in (-1, 1)] for s in range(states)]


def falling(start, steps):
    return {"start": start, "end": 0, "steps": steps}


PREDICT = LINEAR | {"gamma": 1, "policy": "random", "solve_every": 16_000}
WALK_STEPS = 256_000


@pytest.mark.parametrize(
    "agent",
    [
        PREDICT | {"method": "td", "trace_lambda": 0, "lr": falling(0.04, WALK_STEPS)},
        PREDICT | {"method": "td", "trace_lambda": 0.7, "lr": falling(0.01, WALK_STEPS)},
        PREDICT | {"method": "monte-carlo", "lr": falling(0.0025, WALK_STEPS)},
        PREDICT | {"method": "lstd", "trace_lambda": 0.5},
        CRITIC | NORMALIZED | {"gamma": 1, "gae_lambda": 0.7, "lr": falling(0.003, WALK_STEPS)},
    ],
    ids=["td(0)", "td(lambda)", "monte-carlo", "lstd", "critic"],
)
def test_the_19_state_walk(agent):
    outcomes = walk(19, 1)
    truth = values_of(outcomes, [0.5, 0.5])
    np.testing.assert_allclose(truth, np.arange(1, 20) / 10 - 1, atol=1e-9)
    policy = learned(agent, partial(Table, outcomes, range(19)), WALK_STEPS, 64)
    errors = [policy.value(s) for s in range(19)] - truth
    # Monte Carlo's step size weighs about the last 500 returns, whose mean has a standard error of 0.04.
    assert np.sqrt(np.mean(errors**2)) < (0.1 if agent.get("method") == "monte-carlo" else 0.06)


@pytest.mark.parametrize(
    ("method", "error", "first"),
    [("monte-carlo", 0.0544, -0.830), ("td", 0.1167, -0.693), ("lstd", 0.1167, -0.693)],
)
def test_the_1000_state_walk_in_10_groups(method, error, first):
    outcomes = walk(1000, 100)
    p, r = (part.mean(axis=1) for part in model(outcomes))
    x, onward = np.eye(10).repeat(100, axis=0), np.eye(1000) - p
    truth, visits = np.linalg.solve(onward, r), np.linalg.solve(onward.T, np.eye(1000)[499])
    weighted = x.T * visits
    if method == "monte-carlo":
        exact = np.linalg.solve(weighted @ x, weighted @ truth)
    else:
        exact = np.linalg.solve(weighted @ onward @ x, weighted @ r)

    def rms(w):
        return np.sqrt(np.average((x @ w - truth) ** 2, weights=visits))

    assert (round(rms(exact), 4), round(exact[0], 3)) == (error, first)
    steps, features = 640_000 if method == "monte-carlo" else 320_000, {"name": "aggregation", "tiles": 10}
    agent = PREDICT | {"method": method, "features": features, "trace_lambda": 0}
    agent["lr"] = falling(0.001 if method == "monte-carlo" else 0.01, steps)
    policy = learned(agent, partial(Table, outcomes, [499]), steps, 64)
    found = np.array([policy.value(s) for s in range(50, 1000, 100)])
    assert found[0] == pytest.approx(exact[0], abs=0.045)  # a third of the gap between the two solutions
    assert rms(found) == pytest.approx(error, abs=0.02)


@pytest.mark.parametrize(
    "agent",
    [
        REINFORCE | {"credit": "reward-to-go", "episodes": 32},
        ACTOR_CRITIC | {"gae_lambda": 1, "rollout_steps": 100},
    ],
    ids=["reinforce", "actor-critic"],
)
def test_the_short_corridor_needs_a_stochastic_policy(agent):
    outcomes = [[[(0, -1)], [(1, -1)]], [[(2, -1)], [(0, -1)]], [[(1, -1)], [(None, -1)]]]

    def j(p):
        return values_of(outcomes, [1 - p, p])[0]

    for p in (0.1, 0.5, 0.8):
        assert j(p) == pytest.approx(-2 * (2 - p) / (p * (1 - p)))
    best = max(np.arange(1, 1000) / 1000, key=j)
    assert (best, j(best)) == pytest.approx((2 - 2**0.5, -11.657), abs=1e-3)
    alike, steps = np.zeros((3, 1), np.float32), 192_000
    agent = agent | NORMALIZED | {"gamma": 1, "lr": falling(0.02, steps), "network": {"hidden": []}}
    policy = learned(agent, partial(Table, outcomes, [0], alike), steps, 16)
    assert policy.probabilities(alike[0])[1] == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize(("method", "trace"), [("lstd", 0), ("lstd", 0.8), ("td", 0.5), ("monte-carlo", 0)])
def test_boyans_chain(method, trace):
    outcomes = [[[(None, 0)] * 2], [[(0, -2)] * 2], *([[(s - 1, -3), (s - 2, -3)]] for s in range(2, 13))]
    x = np.maximum(0, 1 - abs(np.arange(13)[:, None] - [12, 8, 4, 0]) / 4).astype(np.float32)
    exact, residual, *_ = np.linalg.lstsq(x.astype(float), values_of(outcomes, [1.0]))
    np.testing.assert_allclose([*exact, *residual], [-24, -16, -8, 0, 0], atol=1e-9)
    agent = PREDICT | {"method": method, "trace_lambda": trace, "features": {"name": "raw", "bias": False}}
    policy = learned(agent | {"lr": falling(0.02, 16_000)}, partial(Table, outcomes, [12], x), 16_000, 8)
    np.testing.assert_allclose([policy.value(corner) for corner in np.eye(4)], exact, atol=0.3)


def chain(states, paying):
    """A move succeeds nine times in ten, and otherwise goes the other way."""
    return [
        [[(min(max(s + k, 0), states - 1), s in paying) for k in [way] * 9 + [-way]] for way in (-1, 1)]
        for s in range(states)
    ]


LSPI = LINEAR | {"method": "lspi", "epsilon": 1, "buffer_size": 30_000, "solve_every": 16_000}


@pytest.mark.parametrize(
    "agent",
    [
        LSPI | {"features": "one-hot"},
        LSPI | {"features": "one-hot", "shape": "state-action"},
        LSPI | {"features": {"name": "polynomial", "order": 3}},
        DQN
        | NORMALIZED
        | {"epsilon": 1, "buffer_size": 16_000, "batch_size": 64, "lr": falling(0.005, 16_000)},
    ],
    ids=["lspi", "lspi-state-action", "lspi-polynomial", "dqn"],
)
def test_the_4_state_chain(agent):
    outcomes = chain(4, (1, 2))
    q = optimal_q(*model(outcomes), 0.9)
    np.testing.assert_allclose(q.max(1), [8.1, 9.1, 9.1, 8.1])
    policy = learned(agent, partial(Table, outcomes, range(4)), 16_000, 8)
    assert [policy.act(s) for s in range(4)] == q.argmax(1).tolist() == [1, 1, 0, 0]
    np.testing.assert_allclose([policy.q_values(s) for s in range(4)], q, atol=0.15)


@pytest.mark.parametrize(
    "features", ["one-hot", {"name": "polynomial", "order": 4}], ids=["table", "polynomial"]
)
def test_the_20_state_chain(features):
    outcomes = chain(20, (0, 19))
    make = partial(Table, outcomes, range(20))
    policy = learned(LSPI | {"features": features}, make, 16_000, 8, {"max_episode_steps": 20})
    best = optimal_q(*model(outcomes), 0.9).argmax(1).tolist()
    assert [policy.act(s) for s in range(20)] == best == [0] * 10 + [1] * 10


def test_on_the_cliff_q_learning_finds_the_shortest_path_and_sarsa_earns_more_meanwhile():
    agent = LINEAR | {"gamma": 1, "lr": 0.5, "epsilon": 0.1, "trace_lambda": 0}
    q_learning, sarsa = (
        train(agent | {"method": method}, "CliffWalking-v1", 12_000) for method in ("q-learning", "sarsa")
    )
    assert q_learning.mean_return == -13
    assert metrics(sarsa)[-1]["rollout/ep_rew_mean"] > metrics(q_learning)[-1]["rollout/ep_rew_mean"] + 5


SWEEPING = LINEAR | {"method": "q-learning", "lr": 1, "replay": True, "buffer_size": 60_000, "batch_size": 8}


@pytest.mark.parametrize(
    ("env_id", "answer", "agent", "steps", "tolerance"),
    [
        ("FrozenLake-v1", 0.542026, LSPI | {"epsilon": 0.2, "solve_every": 5000}, 30_000, 0.05),
        ("Taxi-v4", 6.327464, SWEEPING | {"epsilon": 0.7, "batch_size": 24}, 40_000, 1e-6),
        ("CliffWalking-v1", -12.247898, SWEEPING | {"epsilon": 0.3}, 8000, 1e-6),
    ],
    ids=["FrozenLake", "Taxi", "CliffWalking"],
)
def test_the_optimal_value_at_the_start(env_id, answer, agent, steps, tolerance):
    env = gym.make(env_id).unwrapped
    p, r = np.zeros((len(env.P), len(env.P[0]), len(env.P))), np.zeros((len(env.P), len(env.P[0])))
    for s, a in np.ndindex(r.shape):
        for chance, following, reward, terminated in env.P[s][a]:
            p[s, a, following] += chance * (not terminated)
            r[s, a] += chance * reward
    starts = env.initial_state_distrib
    assert starts @ optimal_q(p, r, 0.99).max(1) == pytest.approx(answer, abs=1e-6)
    policy = rlcli.load(train(agent | {"gamma": 0.99}, env_id, steps, 8))
    mask = getattr(env, "action_mask", lambda state: None)
    found = sum(starts[s] * policy.value(s, mask(s)) for s in np.flatnonzero(starts))
    assert found == pytest.approx(answer, abs=tolerance)
