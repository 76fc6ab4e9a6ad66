"""The neural agents' defaults, on rewards, lengths and numbers of copies unlike the textbook's."""

from functools import partial

import numpy as np
import pytest
from fixtures.cases import Pick, Spike
from probes import AGENTS, DQN, NORMALIZED, REINFORCE, Noise, OneState, assemble, drive, learned, weights

import rlcli


def train(env, agent, steps, copies=1):
    """`env` is a factory or an id."""
    named = {"id": env} if isinstance(env, str) else {}
    evaluation = {"every": None, "episodes": 5, "max_steps": 500}
    config = {"env": named | {"num_envs": copies}, "agent": agent, "steps": steps, "eval": evaluation}
    return rlcli.train(config | {"threads": 1}, env=None if named else env)


@pytest.mark.parametrize("agent", ["dqn", "ppo", "actor-critic", "reinforce"])
def test_one_outlier_among_the_rewards_does_not_stop_learning(agent):
    assert train(Spike, agent, 8000).mean_return == 10


class Glitch(Pick):
    """Each copy pays a huge amount, at these steps of its life."""

    total = 0

    def __init__(self, steps):
        self.steps = steps

    def reward(self, action):
        self.total += 1
        return -1e9 if self.total in self.steps else super().reward(action)


@pytest.mark.parametrize(("steps", "copies"), [([1], 1), (range(300, 310), 1), ([100], 8)])
def test_values_stay_true_after_an_early_glitch_a_burst_or_one_in_every_copy(steps, copies):
    policy = rlcli.load(train(partial(Glitch, steps), {"name": "critic", "gamma": 0.5}, 8000, copies))
    # Chance earns 0.5 a step, and a state is equally likely to have any of 1 to 10 steps left.
    assert policy.value([1]) == pytest.approx(np.mean([1 - 0.5**k for k in range(1, 11)]), abs=0.1)


class Lottery(OneState):
    """Action 0 pays 1. Action 1 pays 1,000 every hundredth time, and otherwise nothing."""

    tickets = 0

    def step(self, action):
        self.tickets += action
        return 0, 1000.0 * (self.tickets % 100 == 0) if action else 1.0, True, False, {}


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_a_rare_prize_that_recurs_counts_in_full(agent):
    policy = rlcli.load(train(Lottery, agent, 12_000))
    assert policy.act(0) == 1
    assert policy.value(0) == pytest.approx(10, rel=0.4)


def test_a_task_whose_only_reward_is_rare_is_learned():
    env = {"id": "FrozenLake-v1", "kwargs": {"is_slippery": False}}
    assert rlcli.train({"env": env, "agent": "dqn", "steps": 12_000}).mean_return == 1


@pytest.mark.parametrize("copies", [64, 256])
def test_ppo_balances_the_pole_with_many_copies(copies):
    assert train("CartPole-v1", "ppo", 100_000, copies).mean_return >= 475


@pytest.mark.parametrize("agent", ["ppo", "actor-critic", "critic"])
@pytest.mark.parametrize(("steps", "copies"), [(300, 1), (4096, 128)])
def test_the_default_rollout_fits_a_short_run_many_times(agent, steps, copies):
    assert train(Pick, agent, steps, copies).updates >= 16


def test_ppo_keeps_looking_for_a_goal_beyond_a_cliff():
    assert train("CliffWalking-v1", "ppo", 60_000).mean_return >= -17


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [
        *(AGENTS[name] for name in ("dqn", "reinforce", "actor-critic", "ppo", "critic")),
        DQN | {"train_every": 40},
        DQN | {"n_step": 9, "learning_starts": 0},
    ],
)
def test_the_first_update_comes_when_the_settings_say(settings, copies):
    agent, envs = assemble(settings, partial(OneState, lasts=1), copies)
    next(step for step in drive(agent, envs, 99) if agent.updates)
    assert agent.steps - copies < agent.settings.first_update(copies)[0] <= agent.steps


@pytest.mark.parametrize("name", ["dqn", "reinforce", "actor-critic", "ppo", "critic"])
def test_storing_alone_learns_nothing(name):
    agent, envs = assemble(AGENTS[name], Noise)
    for _ in range(40):
        agent.steps += 1
        agent.store(envs.step(agent.act(envs.observations, envs.masks)))
        envs.reset_ended()
    assert agent.updates == 0
    agent.update()
    assert agent.updates > 0


def test_reinforce_learns_from_an_episode_that_never_ends():
    assert learned(REINFORCE | NORMALIZED, OneState, 16_000, 2).value(0) == pytest.approx(10, rel=0.03)


def test_reinforce_resumes_exactly_between_the_pieces_of_such_an_episode():
    agent = REINFORCE | {"lr": 0.01}
    first = train(OneState, agent, 210)
    resumed = rlcli.resume(first.run, overrides={"steps": 600}, env=OneState)
    assert resumed.updates == 2 and weights(resumed) == weights(train(OneState, agent, 600))
