"""Input that is accepted, or nearly right, and would otherwise mislead without a word."""

import numpy as np
import pytest

import rlcli

BASE = {"env": "CartPole-v1", "agent": "linear-vfa", "steps": 20, "eval": {"episodes": 1}}


class Listener(rlcli.Watcher):
    def __init__(self):
        self.heard = []
        self.notice = self.warn = self.heard.append

    def started(self, folder, config, backend, steps):
        self.config = config


def listen(*overrides):
    rlcli.train(BASE, overrides, watcher=(listener := Listener()))
    return listener


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_loaded_policy_refuses_an_observation_that_is_not_finite(number):
    policy = rlcli.load(rlcli.train(BASE))
    with pytest.raises(rlcli.InputError, match="observation holds a NaN or an infinity"):
        policy.act([0, 0, 0, number])


@pytest.mark.parametrize(
    ("wrapper", "key"),
    [("NormalizeObservation", "normalize_observations"), ("NormalizeReward", "normalize_rewards")],
)
def test_a_wrapper_whose_statistics_would_be_lost_draws_a_warning(wrapper, key):
    assert any(wrapper in text and key in text for text in listen(f"env.wrappers=[{wrapper}]").heard)


def test_an_info_key_that_never_appears_is_named():
    heard = listen("env=FrozenLake-v1", "log.info=[prob, porb]").heard
    assert "log.info: no step's info held a number under porb." in heard


@pytest.mark.parametrize(
    ("features", "slow"),
    [("{name: tiles, tilings: 2, tiles: 5}", True), ("rbf", False), ("polynomial", False)],
)
def test_least_squares_over_many_weights_warns_and_its_advice_works(features, slow):
    heard = listen("agent.method=lspi", "agent.buffer_size=20", f"agent.features={features}").heard
    assert any("will be very slow" in text for text in heard) == slow


def test_half_a_schedule_takes_the_rest_from_a_constant_default():
    entropy = listen("agent=reinforce", "agent.entropy.end=0").config.agent.entropy
    assert (entropy.at(0), entropy.at(10), entropy.at(20)) == (0.01, 0.005, 0)


def test_cudnn_is_deterministic_during_a_run_and_restored_after_it(monkeypatch):
    from torch.backends import cudnn

    monkeypatch.setattr(cudnn, "benchmark", True)
    seen = set()
    config = BASE | {"agent": "actor-critic", "engine": "torch"}
    rlcli.train(config, callback=lambda row: seen.add((cudnn.deterministic, cudnn.benchmark)))
    assert seen == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


def test_a_prediction_with_no_known_return_says_why_and_is_not_called_greedy():
    heard = listen("agent={name: critic, policy: random}", "env=Pendulum-v1").heard
    assert any("no value error" in line for line in heard)
    assert rlcli.evaluate(rlcli.list_runs()[0].run, episodes=1).stochastic
