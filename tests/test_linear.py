"""The linear rules against plain dense versions of Sutton and Barto's boxes, on the same experience."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import LINEAR, Noise, OneState, assemble, drive, train, weights

import rlcli
from rlcli.experience.replay import Replay

GAMMA, ALPHA, EPSILON, ACTIONS = 0.9, 0.05, 0.4, 3
FEATURES = {
    "tiles": {"name": "tiles", "tiles": 2, "tilings": 3},
    "hashed": {"name": "tiles", "tiles": 3, "tilings": 6, "max_size": 7},
    "fourier": {"name": "fourier", "order": 1},
}
PREDICT = {"policy": "random"}
METHODS = {
    "td": PREDICT | {"method": "td", "shape": "state"},
    "sarsa": {"method": "sarsa", "shape": "all-actions"},
    "sarsa-state-action": {"method": "sarsa", "shape": "state-action"},
    "expected-sarsa": {"method": "expected-sarsa", "shape": "all-actions"},
    "expected-sarsa-prediction": PREDICT | {"method": "expected-sarsa", "shape": "state-action"},
    "q-learning": {"method": "q-learning", "shape": "all-actions"},
    "q-learning-state-action": {"method": "q-learning", "shape": "state-action"},
}


class Experiment:
    """An agent with random first weights, what it then saw, and its features as dense vectors."""

    def __init__(self, settings, features="tiles", copies=1, steps=120):
        settings = LINEAR | {"lr": ALPHA, "scale_lr": False, "epsilon": EPSILON, "gamma": GAMMA} | settings
        make = partial(Noise, masked=True, observations=spaces.Box(-1, 1, (2,)))
        agent, envs = assemble(settings | {"features": FEATURES[features]}, make, copies)
        self.function = agent.function
        self.function.weights[:] = self.w = np.random.default_rng(0).normal(size=len(agent.function.weights))
        self.steps, self.next_actions = [], []
        for step in drive(agent, envs, steps):
            self.steps.append(step)
            self.next_actions.append(agent.actions[:, 0].astype(int))  # chosen even after a truncation
        for step, chosen, following in zip(self.steps, self.next_actions, self.steps[1:], strict=False):
            assert all(following.actions[i, 0] == chosen[i] for i in range(copies) if i not in step.ended)

    def x(self, observation):
        """[action, weight]"""
        function = self.function
        encoded, x = function.encode(observation[None]), np.zeros((ACTIONS, len(self.w)))
        for a in range(ACTIONS):
            row = a if function.shape == "state-action" else 0
            block = a * len(self.w) // ACTIONS if function.shape == "all-actions" else 0
            np.add.at(x[a], block + encoded.indices[row], encoded.values[row])
        return x

    def transitions(self, i=0):
        """x(S, A), reward, discount, x(S', a) for every a, A', the next mask, and whether it ended."""
        for step, chosen in zip(self.steps, self.next_actions, strict=True):
            yield (
                self.x(step.observations[i])[int(step.actions[i, 0])], step.rewards[i],
                GAMMA * (not step.terminated[i]), self.x(step.next_observations[i]), chosen[i],
                step.next_masks[i], i in step.ended,
            )  # fmt: skip

    def check(self, expected, tolerance=1e-6):
        assert abs(expected - self.w).max() > 0.1
        np.testing.assert_allclose(self.function.weights, expected, atol=tolerance)


def next_value(settings, q, action, mask):
    best = q[mask].max()
    if settings["method"] == "expected-sarsa":
        return q[mask].mean() if "policy" in settings else EPSILON * q[mask].mean() + (1 - EPSILON) * best
    return best if settings["method"] == "q-learning" else q[action]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "trace", "features"),
    [
        ("accumulating", 0.0, "hashed"),
        ("accumulating", 0.8, "fourier"),
        ("accumulating", 0.8, "hashed"),
        ("replacing", 0.8, "tiles"),
        ("true-online", 0.8, "tiles"),
        ("true-online", 1.0, "fourier"),
        ("true-online", 0.02, "tiles"),  # traces fade away within an episode
    ],
)
def test_td_methods(method, kind, trace, features):
    settings = METHODS[method] | {"traces": kind, "trace_lambda": trace}
    experiment = Experiment(settings, features)
    w, z, old = experiment.w.copy(), 0 * experiment.w, 0
    for x, reward, discount, next_x, action, mask, ended in experiment.transitions():
        v, q = x @ w, next_x @ w
        next_v = next_value(settings, q, action, mask)
        delta, z = reward + discount * next_v - v, GAMMA * trace * z
        if kind == "true-online":
            z += (1 - ALPHA * z @ x) * x
            w += ALPHA * (delta + v - old) * z - ALPHA * (v - old) * x
        else:
            z = z + x if kind == "accumulating" else np.where(x != 0, x, z)
            w += ALPHA * delta * z
        old = next_v
        if ended or (settings["method"] == "q-learning" and q[action] < next_v):
            z, old = 0 * z, 0
    experiment.check(w)


def test_true_online_td_is_the_online_lambda_return_algorithm():
    experiment, trace = Experiment(METHODS["td"] | {"traces": "true-online", "trace_lambda": 0.7}), 0.7
    first, w, episode = experiment.w, experiment.w, []
    for x, reward, discount, next_x, *_, ended in experiment.transitions():
        episode.append((x, reward, discount, next_x[0] @ w))
        returns, later = [], episode[-1][3]
        for _, r, gamma, next_v in reversed(episode):
            returns.insert(0, later := r + gamma * ((1 - trace) * next_v + trace * later))
        w = first  # every update of the episode is made again, with the longer horizon
        for (visited, *_), target in zip(episode, returns, strict=True):
            w = w + ALPHA * (target - visited @ w) * visited
        if ended:
            first, episode = w, []
    experiment.check(w)


def test_each_copy_has_a_trace_of_its_own():
    experiment = Experiment(
        METHODS["sarsa"] | {"traces": "accumulating", "trace_lambda": 0.8}, copies=3, steps=40
    )
    w, z = experiment.w.copy(), np.zeros((3, len(experiment.w)))
    for together in zip(*map(experiment.transitions, range(3)), strict=True):
        before = w.copy()
        for i, (x, reward, discount, next_x, action, _, ended) in enumerate(together):
            z[i] = GAMMA * 0.8 * z[i] + x
            w += ALPHA * (reward + discount * next_x[action] @ before - x @ w) * z[i]
            z[i] *= not ended
    experiment.check(w)


SHAPES = ["state", "state-action", "all-actions"]


@pytest.mark.parametrize("shape", SHAPES)
def test_monte_carlo(shape):
    experiment = Experiment({"method": "monte-carlo", "shape": shape} | (PREDICT if shape == "state" else {}))
    w, episode = experiment.w.copy(), []
    for x, reward, discount, next_x, action, _, ended in experiment.transitions():
        episode.append((x, reward))
        if ended:
            rewards = [r for _, r in episode] + [next_x[action] @ w if discount else 0]
            for t, (visited, _) in enumerate(episode):
                w += ALPHA * (sum(r * GAMMA**k for k, r in enumerate(rewards[t:])) - visited @ w) * visited
            episode = []
    experiment.check(w)


def solve(experiment, a, b):
    return np.linalg.solve(a + 0.01 * experiment.function.feature_size**2 * np.eye(len(b)), b)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("trace", "features"), [(0.0, "hashed"), (0.0, "fourier"), (0.7, "tiles"), (1.0, "hashed")]
)
def test_lstd(shape, trace, features):
    settings = PREDICT | {"method": "lstd", "shape": shape, "trace_lambda": trace, "ridge": 0.01}
    experiment, a, b = Experiment(settings | {"solve_every": 60}, features, copies=2, steps=60), 0, 0
    for i in range(2):
        z = 0
        for x, reward, discount, next_x, action, _, ended in experiment.transitions(i):
            z = GAMMA * trace * z + x
            a, b, z = a + np.outer(z, x - discount * next_x[action]), b + z * reward, z * (not ended)
    experiment.check(solve(experiment, a, b))


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("iterations", [1, 3])
def test_lspi(shape, iterations):
    settings = {"method": "lspi", "shape": shape, "ridge": 0.01, "solve_every": 120, "iterations": iterations}
    experiment = Experiment(settings, "fourier", copies=2, steps=60)
    w, data = experiment.w, [*experiment.transitions(0), *experiment.transitions(1)]
    for _ in range(iterations):
        a = b = 0
        for x, reward, discount, next_x, _, mask, _ in data:
            best = np.where(mask, next_x @ w, -np.inf).argmax()
            a, b = a + np.outer(x, x - discount * next_x[best]), b + x * reward
        w = solve(experiment, a, b)
    experiment.check(w, 1e-5)  # replay keeps rewards in float32


@pytest.mark.parametrize("method", [{"method": "lspi"}, PREDICT | {"method": "lstd"}], ids=["lspi", "lstd"])
def test_least_squares_ends_with_a_solution_of_all_its_data(method):
    early, exactly = (train(LINEAR | method | {"solve_every": every}, Noise, 130) for every in (1000, 130))
    assert weights(early) == weights(exactly)


def test_lspi_rereads_a_bounded_number_of_steps_for_each_that_it_takes(monkeypatch):
    read, take = [], Replay.take
    monkeypatch.setattr(Replay, "take", lambda *given: read.append(given[-1]) or take(*given))
    train(LINEAR | {"method": "lspi", "solve_every": 10, "buffer_size": 10**4}, OneState, 5000)
    assert 5000 < sum(read) < 8 * 5000  # solving every ten steps would read 250 times as many


def test_scale_lr_divides_the_step_by_the_number_of_tilings():
    settings = METHODS["sarsa"] | {"trace_lambda": 0.5}
    scaled = Experiment(settings | {"scale_lr": True, "lr": 3 * ALPHA})
    scaled.check(Experiment(settings).function.weights)


class Doubling(gym.Env):
    """Tsitsiklis and Van Roy's w to 2w, in which the second state is bootstrapped from but never updated."""

    observation_space, action_space = spaces.Box(0, 2, (1,)), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.full(1, 2, np.float32), 1.0, False, True, {}


RAW = LINEAR | {"features": {"name": "raw", "bias": False}, "scale_lr": False, "trace_lambda": 0}


@pytest.mark.parametrize(
    ("settings", "make", "cause"),
    [
        ({"method": "sarsa", "lr": 20}, Noise, r"agent\.lr \(20\) is too large.* below [01]\.?\d*"),
        ({"method": "monte-carlo", "lr": 20}, Noise, r"agent\.lr \(20\) is too large"),
        ({"method": "q-learning", "lr": 0.1}, Doubling, "off-policy"),
        ({"method": "sarsa", "lr": 0.1}, Doubling, r"agent\.trace_lambda"),
    ],
)
def test_divergence_stops_the_run_and_names_its_likely_cause(settings, make, cause):
    with pytest.raises(rlcli.JobError, match=f"diverged.*{cause}"):
        train(RAW | settings, make, 5000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "td"}, r"Set agent\.policy"),
        ({"method": "lspi", "policy": "random"}, r"Remove agent\.policy"),
        ({"method": "sarsa", "shape": "state"}, "needs action values"),
        ({"method": "monte-carlo", "replay": True}, "replay is for"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, message):
    with pytest.raises(rlcli.InputError, match=message):
        train(LINEAR | settings, Noise, 10)


def test_least_squares_gets_few_enough_features_by_default():
    result = train({"name": "linear-vfa", "method": "lspi", "iterations": 1}, "CartPole-v1", 1000)
    assert result.updates == 1
    assert len(rlcli.load(result).agent.function.weights) == 2 * 15  # the quadratics of four numbers
