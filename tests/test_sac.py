"""SAC against exact answers and autograd, and the silent faults that Box actions could hide."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import probes
import pytest
import torch
from fixtures import tiny
from gymnasium import spaces
from probes import NORMALIZED, Corridor, Noise, OneState, assemble, drive, learned, train, weights
from scipy.optimize import minimize
from test_gradients import Recording, Twin
from torch.distributions import Normal, TanhTransform

import rlcli
from rlcli.agents.shared import squashed

SAC = probes.NEURAL | {
    "name": "sac", "batch_size": 32, "buffer_size": 2000, "learning_starts": 16, "train_every": 2,
    "updates": 1, "actor_every": 1, "tau": 0.2, "n_step": 1, "temperature": "auto", "target_std": 0.3,
    "push": {"start": 0.5, "end": 0, "steps": 200},
}  # fmt: skip
EVERYTHING = SAC | NORMALIZED | {"n_step": 3, "actor_every": 2}
BOX = spaces.Box(-2, 3, (2,))
PENDULUM = {"id": "Pendulum-v1", "num_envs": 3, "max_episode_steps": 23}

both_engines = pytest.mark.parametrize("engine", ["compiled", "torch"])
plain_and_everything = pytest.mark.parametrize("agent", [SAC, EVERYTHING], ids=["plain", "everything"])


def boxed(kind, *arguments, **keywords):
    """A factory of one of the probes that ignore their action."""

    def make():
        env = kind(*arguments, **keywords)
        env.action_space = spaces.Box(-1, 1, (1,))
        return env

    return make


class Quadratic(gym.Env):
    """One step, which pays 1 - 4 (a - 0.3)^2 where the action's bounds are -1 and 1."""

    observation_space = spaces.Discrete(1)

    def __init__(self, low=-1.0, high=1.0, scale=1.0):
        self.action_space, self.scale = spaces.Box(low, high, (1,), np.float64), scale

    def in_units(self, action):
        return np.interp(action, [*self.action_space.low, *self.action_space.high], [-1, 1])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.scale * (1 - 4 * (self.in_units(action[0]) - 0.3) ** 2), True, False, {}


def best_squashed_normal(temperature):
    """The mean and spread before the squashing that earn most, entropy included, and what they earn."""
    noise, chances = np.polynomial.hermite_e.hermegauss(61)

    def soft_value(mean, std):
        action = np.tanh(unbounded := mean + std * noise)
        entropies = np.log(std * np.sqrt(2 * np.pi * np.e) / np.cosh(unbounded) ** 2)
        return np.average(1 - 4 * (action - 0.3) ** 2 + temperature * entropies, weights=chances)

    best = minimize(lambda x: -soft_value(*x), [0, 0.5], bounds=[(-2, 2), (0.01, 2)])
    return *best.x, -best.fun


@pytest.mark.parametrize(
    ("temperature", "task", "settings"),
    [(0.1, (-1, 1, 1), {}), (0.6, (-1, 1, 1), {}), (0.3, (1e3, 5e3, 1e-4), NORMALIZED)],
)
def test_the_mean_spread_and_soft_value_of_a_quadratic_task(temperature, task, settings):
    env, (mean, std, value) = Quadratic(*task), best_squashed_normal(temperature)
    agent = SAC | settings | {"temperature": temperature * env.scale, "batch_size": 128, "train_every": 1}
    policy = learned(agent | {"lr": {"start": 0.02, "end": 0}}, partial(Quadratic, *task), 3000)
    drawn = np.arctanh(env.in_units(policy.act_batch([0] * 10_000, rng=np.random.default_rng(0))))
    assert np.arctanh(env.in_units(policy.act(0, greedy=True)[0])) == pytest.approx(mean, abs=0.01)
    assert drawn.std() == pytest.approx(std, rel=0.03)
    assert policy.value(0) / env.scale == pytest.approx(value, abs=0.01)


def test_the_entropy_of_later_steps_counts_in_a_soft_value():
    """With nothing else to gain, each step earns the most entropy that a squashed normal has: 0.6836."""
    policy = learned(SAC | {"temperature": 0.5}, boxed(OneState), 4000, 4, {"max_episode_steps": 5})
    assert policy.value(0) == pytest.approx((1 + 0.5 * 0.6836) / (1 - 0.9), rel=0.01)


@pytest.mark.parametrize("std", [0.05, 0.15])
def test_a_learned_temperature_holds_the_entropy_at_its_target(std):
    policy = learned(SAC | NORMALIZED | {"target_std": std, "train_every": 1}, Quadratic, 4000)
    assert policy.act_batch([0] * 4000, rng=np.random.default_rng(0)).std() == pytest.approx(std, rel=0.1)


class Draws:
    """A generator that keeps its normal draws."""

    def __init__(self):
        self.rng, self.kept = np.random.default_rng(0), []

    def standard_normal(self, *arguments):
        self.kept.append(self.rng.standard_normal(*arguments))
        return self.kept[-1]


@pytest.mark.parametrize(("temperature", "n_step"), [(0.7, 1), ("auto", 3)])
def test_gradients(temperature, n_step):
    settings = SAC | {"temperature": temperature, "n_step": n_step, "learning_starts": 999, "lr": 0.02}
    agent, envs = assemble(settings, partial(Noise, BOX), 3, partial(Recording, made=[]))
    list(drive(agent, envs, 30))
    target_entropy = 2 * Normal(0, 0.3).entropy() if temperature == "auto" else 0

    def soft_value(actor, critics, observations, noise):
        mean, log_std = actor(observations).chunk(2, 1)
        action = torch.tanh(unbounded := mean + log_std.exp() * torch.tensor(noise))
        log_slope = TanhTransform().log_abs_det_jacobian(unbounded, action)
        log_p = (Normal(mean, log_std.exp()).log_prob(unbounded) - log_slope).sum(1)
        q1, q2 = (critic(torch.cat([torch.tensor(observations), action], 1))[:, 0] for critic in critics)
        lower_first.append((q1 < q2).double().mean())
        return torch.minimum(q1, q2) - alpha * (log_p + target_entropy), -log_p.mean().item()

    lower_first = []
    for _ in range(12):
        batch, agent.draws = copy.deepcopy(agent.replay.sample(32)), Draws()
        lagged, log_alpha = [target.parameters.copy() for target in agent.targets], agent.log_alpha
        alpha = np.exp(log_alpha) if temperature == "auto" else temperature
        agent.learn(batch)
        actor, (next_noise, noise) = Twin(agent.actor), agent.draws.kept

        targets = [Twin(target, parameters=w) for target, w in zip(agent.targets, lagged, strict=True)]
        next_value = soft_value(actor, targets, batch.next_observations, next_noise)[0].detach()
        wanted = torch.tensor(batch.returns) + torch.tensor(batch.discounts) * next_value
        for critic, target, before in zip(agent.critics, agent.targets, lagged, strict=True):
            twin = Twin(critic)
            (twin(np.hstack([batch.observations, batch.actions]))[:, 0] - wanted).square().mean().backward()
            twin.check()
            np.testing.assert_allclose(target.parameters, 0.8 * before + 0.2 * critic.parameters, atol=1e-6)

        critics = [Twin(critic, parameters=critic.parameters) for critic in agent.critics]
        value, entropy = soft_value(actor, critics, batch.observations, noise)
        (-value.mean()).backward()
        actor.check()
        assert agent.metrics["entropy_loss"] == pytest.approx(-entropy, abs=1e-4)
        assert temperature != "auto" or (agent.log_alpha < log_alpha) == (entropy > target_entropy)
    assert any(0.1 < share < 0.9 for share in lower_first[1::2])


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_rows_with_no_gradient_change_no_other_rows_gradient_at_the_inputs(share):
    network = {"hidden": [16, 8], "layer_norm": True}
    critic, rng = assemble(SAC | {"network": network}, partial(Noise, BOX))[0].q1, np.random.default_rng(0)
    slope, kept = critic.differentiate(rng.standard_normal((20, 5), "f4"))[1], rng.random((20, 1)) < share
    np.testing.assert_allclose(slope(kept), kept * slope(np.ones((20, 1))), atol=1e-6)


def test_an_action_at_its_bound_has_a_finite_likelihood():
    action, log_p = squashed.sample(np.array([[50, 0], [-50, 0]], "f4"), np.zeros((2, 1), "f4"))
    assert action.tolist() == [[1], [-1]]
    np.testing.assert_allclose(log_p, 2 * np.log(np.cosh(50.0)) - np.log(2 * np.pi) / 2, rtol=1e-6)


def test_both_engines_learn_the_same():
    compiled, in_torch = (
        rlcli.load(train(EVERYTHING | {"lr": 1e-3}, partial(Noise, BOX), 120, engine=engine))
        for engine in ("compiled", "torch")
    )
    np.testing.assert_allclose(compiled.act([0.1, 0.5, -1]), in_torch.act([0.1, 0.5, -1]), atol=1e-3)
    assert compiled.value([0.1, 0.5, -1]) == pytest.approx(in_torch.value([0.1, 0.5, -1]), abs=1e-3)


@plain_and_everything
def test_a_time_limit_is_no_end_and_a_termination_is(agent):
    endless = learned(agent, boxed(OneState), 4000, 4, {"max_episode_steps": 5})
    ended = learned(agent, boxed(OneState, lasts=1), 4000, 4, {"max_episode_steps": 1})
    assert [endless.value(0), ended.value(0)] == pytest.approx([10, 1], rel=0.03)


@pytest.mark.parametrize(("agent", "scale"), [(SAC, 1), (EVERYTHING, 1e-6), (EVERYTHING, 1e6)])
def test_values_come_in_the_tasks_units_and_stop_at_the_end_of_their_episode(agent, scale):
    policy = learned(agent, boxed(Corridor, (5 * scale, 0, 0, scale)), 4000, 4)
    np.testing.assert_allclose([policy.value(s) / scale for s in range(4)], [5.729, 0.81, 0.9, 1], atol=0.05)


@pytest.mark.parametrize(("copies", "train_every"), [(1, 3), (4, 3), (3, 10), (5, 1)])
def test_each_interval_fires_once_whenever_its_count_is_passed(copies, train_every):
    settings = SAC | {"train_every": train_every, "updates": 2, "actor_every": 3, "learning_starts": 11}
    agent, envs = assemble(settings, partial(Noise, BOX), copies)
    for _ in drive(agent, envs, 30):
        assert agent.updates == 2 * sum(step % train_every == 0 for step in range(12, agent.steps + 1))
        assert agent.actor.optimizer.steps == -(-agent.updates // 3)


def test_storing_changes_no_weight():
    agent, envs = assemble(SAC, partial(Noise, BOX))
    agent.observe, before = agent.store, [net.parameters.copy() for net in (agent.actor, *agent.critics)]
    list(drive(agent, envs, 40))
    np.testing.assert_equal([net.parameters for net in (agent.actor, *agent.critics)], before)
    agent.update()
    assert agent.updates == 1


def test_evaluating_logging_and_saving_more_often_change_nothing():
    often = {"eval": {"every": 30, "episodes": 2}, "log": {"every": 7}, "checkpoint": {"every": 90}}
    make = partial(Noise, BOX)
    assert weights(train(EVERYTHING, make, 200, 2, **often)) == weights(train(EVERYTHING, make, 200, 2))


def test_an_early_checkpoint_repeats_its_logged_score():
    every = {"eval": {"every": 200, "episodes": 3}, "checkpoint": {"every": 200}}
    result = train(EVERYTHING, "Pendulum-v1", 400, seed=5, **every)
    again = rlcli.evaluate(next(result.checkpoint.parent.glob("*200.safetensors")), episodes=3, seed=5)
    assert again.mean_return == probes.metrics(result)[0]["eval/mean_reward"]


@both_engines
def test_a_resumed_run_ends_as_an_unbroken_one(engine):
    agent = EVERYTHING | {"buffer_size": 64, "train_every": 5, "lr": 3e-3}
    config = tiny.config("sac", PENDULUM, agent, engine=engine)
    resumed = rlcli.resume(tiny.train("stopped", config, stop_at=100))
    assert tiny.outcome(resumed) == tiny.outcome(tiny.train("unbroken", config))


class Late(Quadratic):
    """Nothing varies for 400 steps."""

    total = 0

    def step(self, action):
        self.total += 1
        return super().step(action) if self.total > 400 else (0, 0.0, True, False, {})


def test_learning_survives_batches_with_no_variance():
    assert learned(EVERYTHING | {"buffer_size": 300}, Late, 3000).act(0)[0] == pytest.approx(0.3, abs=0.1)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@both_engines
def test_weights_that_overflow_stop_the_run(engine):
    agent = SAC | {"lr": 1e30, "network": {"hidden": [8], "activation": "relu"}}
    with pytest.raises(rlcli.JobError, match=r"step \d+: .*NaN or infinite.*agent\.lr"):
        train(agent, partial(Noise, BOX), 500, engine=engine)


@pytest.mark.parametrize(
    ("actions", "said"),
    [
        (spaces.Discrete(3), "is Discrete. Use dqn, linear-vfa, ppo"),
        (spaces.Tuple([BOX, spaces.Discrete(3)]), "is Tuple with choices among its parts. Use ppo"),
        (spaces.Box(0, 3, (2,), np.int64), "is a Box of int64. Use ppo"),
    ],
)
def test_other_actions_are_refused_with_the_agents_that_serve_them(actions, said):
    with pytest.raises(rlcli.InputError, match=said):
        train(SAC, partial(Noise, actions), 100)


def test_settings_that_cannot_work_are_refused_first():
    with pytest.raises(rlcli.InputError, match=r"could never learn.*agent\.learning_starts"):
        train(SAC | {"learning_starts": 500}, Quadratic, 100)
    with pytest.raises(rlcli.InputError, match=r"target_std.*at most 0\.45"):
        train(SAC | {"target_std": 1}, Quadratic, 100)


class Pointer(gym.Env):
    """One step. A picture shows the first number to give, and a board the second."""

    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        flags=spaces.Box(0, 1, (5, 5, 1), np.uint8),
        board=spaces.Box(-99, 99, (5, 5, 1)),
        kind=spaces.Discrete(2),
    )

    def seen(self, first, second):
        flags = np.zeros((5, 5, 1), np.uint8)
        flags[2 + first] = 1
        return {"flags": flags, "board": np.full((5, 5, 1), 40 + 7 * second, np.float32), "kind": 1}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = self.np_random.choice([-1, 1], 2)
        return self.seen(*self.signs), {}

    def step(self, action):
        return self.seen(*self.signs), -np.square(action - self.signs / 2).sum(), True, False, {}


def test_it_learns_from_images_and_exports_them():
    agent = {"name": "sac", "batch_size": 16, "learning_starts": 200, "actor_every": 1, "push": 0}
    result = train(agent | {"network": {"hidden": [32], "layer_norm": True}}, Pointer, 700, engine="torch")
    for signs in ([1, -1], [-1, 1], [1, 1]):
        found = rlcli.load(result).act(Pointer().seen(*signs))
        assert (found * signs > 0.2).all()
    pytest.importorskip("onnxruntime")
    assert rlcli.export(result).outputs == {"action": "float32 [batch, 2]"}


@pytest.mark.parametrize("actions", ["greedy", "sampled"])
def test_the_export_acts_as_the_policy_does(actions):
    """Exporting compares the two, and writes nothing if they differ."""
    pytest.importorskip("onnxruntime")
    box = spaces.Box(np.array([[-1, 5], [0, -9]], "f4"), np.array([[3, 5.5], [1e-3, 0]], "f4"))
    uneven = spaces.Dict(arm=box, grip=spaces.Box(0, 1, (1,)))
    assert rlcli.export(train(EVERYTHING, partial(Noise, uneven), 200), actions=actions).actions == actions


def test_an_action_with_no_bound_is_cautioned():
    half_open = spaces.Box(np.array([-1, 5], "f4"), np.array([1, np.inf], "f4"))
    assert "Number 1 of the action lacks a bound" in assemble(SAC, partial(Noise, half_open))[0].caution
    assert not assemble(SAC, partial(Noise, BOX))[0].caution


@pytest.mark.parametrize(("push", "spread", "correlation"), [(0, 1, 0), (2, 5**0.5, 0.95 * 4 / 5)])
def test_a_push_adds_a_slow_noise_to_the_policys_own(push, spread, correlation):
    agent, envs = assemble(SAC | {"push": push, "learning_starts": 10**6}, Quadratic, 8)
    drawn = np.arctanh(
        np.array([step.actions for step in drive(agent, envs, 1500)]).clip(-1 + 1e-7, 1 - 1e-7)
    )
    assert drawn.std() == pytest.approx(spread, rel=0.1)
    assert np.mean(drawn[1:] * drawn[:-1]) / drawn.var() == pytest.approx(correlation, abs=0.05)


def test_no_sum_of_rewards_includes_a_pushed_step():
    agent, envs = assemble(EVERYTHING | {"push": {"start": 1, "end": 0, "steps": 11}}, boxed(OneState))
    list(drive(agent, envs, 20))
    assert agent.replay.take(0, agent.replay.used).discounts == pytest.approx([0.9] * 10 + [0.9**3] * 8)


def test_the_defaults_find_the_top_of_the_mountain():
    config = {"env": "MountainCarContinuous-v0", "agent": "sac", "steps": 7000, "eval": {"episodes": 3}}
    assert rlcli.train(config).mean_return > 80
