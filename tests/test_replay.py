"""Replay memory and GAE against naive versions, on random experience."""

from collections import Counter
from itertools import count

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from probes import PPO, Noise, assemble, drive

from rlcli.engines.inputs import Inputs
from rlcli.experience.priorities import PrioritizedReplay
from rlcli.experience.replay import Replay
from rlcli.experience.rewards import RewardScale
from rlcli.experience.rollout import Rollout
from rlcli.spaces import Spaces, Transition

GAMMA = 0.9
SEEDS, COPIES, N_STEPS = st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 5)
STACKS, ENDINGS = st.sampled_from([1, 2, 4]), st.sampled_from([0.0, 0.2, 0.6, 1.0])
KINDS = st.sampled_from([Replay, PrioritizedReplay])


def spaces_for(stack):
    frames = {"type": "Box", "shape": [stack, 2], "dtype": "float32", "low": None, "high": None}
    action = {"type": "Discrete", "shape": [], "dtype": "int64", "low": 0, "high": 299}
    return Spaces({"observation": frames, "action": action, "stacked_frames": stack, "masked": True})


class Experience:
    """Random episodes in which no frame recurs, with every step kept in plain lists."""

    def __init__(self, seed, copies, stack, ending):
        self.rng, self.stack, self.ending = np.random.default_rng(seed), stack, ending
        self.spaces, self.numbers = spaces_for(stack), count(1)
        self.steps = [[] for _ in range(copies)]
        self.index = {}  # an observation's last number -> its copy and time
        self.now = [self.frames(stack) for _ in range(copies)]

    def frames(self, how_many):
        return [next(self.numbers) for _ in range(2 * how_many)]

    def next(self):
        rng, step = self.rng, Transition(self.spaces, len(self.steps))
        for i, history in enumerate(self.steps):
            ends, terminates = rng.random() < self.ending, rng.random() < 0.5
            step.observations[i], step.next_observations[i] = self.now[i], self.now[i][2:] + self.frames(1)
            step.actions[i], step.rewards[i] = rng.integers(300), rng.integers(-9, 9)
            step.next_masks[i] = rng.random(300) < 0.5
            step.terminated[i], step.truncated[i] = ends and terminates, ends and not terminates
            step.ended += [i] * ends
            self.index[self.now[i][-1]] = i, len(history)
            history.append(step)
            self.now[i] = self.frames(self.stack) if ends else step.next_observations[i].tolist()
        return step

    def abandon(self, i):
        last = self.steps[i][-1]
        last.truncated[i], self.now[i] = not last.terminated[i], self.frames(self.stack)

    def window(self, i, t, n_step):
        """The steps of an n-step transition, or None if they have not all happened."""
        steps = self.steps[i][t : t + n_step]
        for k, step in enumerate(steps):
            if step.terminated[i] or step.truncated[i]:
                return steps[: k + 1]
        return steps if len(steps) == n_step else None

    def check(self, batch, n_step):
        """Each row must be a whole transition that happened. Returns their copies and times."""
        found = [self.index[observation[-1]] for observation in batch.observations.tolist()]
        for row, (i, t) in enumerate(found):
            steps = self.window(i, t, n_step)
            first, last = steps[0], steps[-1]
            assert batch.observations[row].tolist() == first.observations[i].tolist()
            assert batch.actions[row] == first.actions[i, 0]
            assert abs(batch.returns[row] - sum(GAMMA**k * s.rewards[i] for k, s in enumerate(steps))) < 1e-9
            assert abs(batch.discounts[row] - (not last.terminated[i]) * GAMMA ** len(steps)) < 1e-9
            if not last.terminated[i]:
                assert batch.next_observations[row].tolist() == last.next_observations[i].tolist()
                assert (batch.next_masks[row] == last.next_masks[i]).all()
        return found


def filled(kind, experience, capacity, n_step, steps=0):
    memory = kind(experience.spaces, len(experience.steps), capacity, n_step, GAMMA, np.random.default_rng(0))
    for _ in range(steps):
        add(memory, experience)
    return memory


def add(memory, experience):
    step = experience.next()
    memory.add(step, step.rewards)


def everything(memory):
    return memory.take(0, memory.used)


@given(KINDS, SEEDS, COPIES, STACKS, ENDINGS, N_STEPS, st.sampled_from([1, 2, 7, 30]))
def test_whatever_is_served_happened_even_as_a_tiny_memory_wraps(
    kind, seed, copies, stack, ending, n_step, capacity
):
    experience = Experience(seed, copies, stack, ending)
    memory = filled(kind, experience, capacity, n_step, n_step - 1)
    for t in range(30):
        add(memory, experience)
        if t % 7 == 6:
            memory.abandon_episodes([copies - 1])
            experience.abandon(copies - 1)
        held = experience.check(everything(memory), n_step)
        assert len(set(held)) == len(held) >= copies
        assert set(experience.check(memory.sample(5), n_step)) <= set(held)
        assert experience.check(memory.latest(1), n_step)


@given(SEEDS, COPIES, STACKS, ENDINGS, N_STEPS)
def test_every_whole_transition_is_held_until_the_memory_is_full(seed, copies, stack, ending, n_step):
    experience = Experience(seed, copies, stack, ending)
    memory = filled(Replay, experience, 1000, n_step, 20)
    whole = [(i, t) for i in range(copies) for t in range(20) if experience.window(i, t, n_step)]
    assert sorted(experience.check(everything(memory), n_step)) == whole


@pytest.mark.parametrize("stack", [1, 4])
def test_a_full_memory_holds_the_newest_transitions_and_each_frame_once(stack):
    experience = Experience(0, 2, stack, 0.0)
    memory = filled(Replay, experience, 100, 1, 170)
    assert sorted(experience.check(everything(memory), 1)) == [
        (i, t) for i in (0, 1) for t in range(120, 170)
    ]
    assert memory.frames.size <= 2 * (100 + 2 * stack)


@given(SEEDS, COPIES, STACKS, ENDINGS, N_STEPS, st.integers(1, 3))
def test_latest_gives_each_transition_exactly_one_turn(seed, copies, stack, ending, n_step, burst):
    experience = Experience(seed, copies, stack, ending)
    memory, served = filled(Replay, experience, 200, n_step, n_step - 1), []
    for t in range(1, 31):
        add(memory, experience)
        if t % burst == 0:
            served += experience.check(memory.latest(burst * copies), n_step)
    assert sorted(served) == [(i, t) for i in range(copies) for t in range(30)]


@pytest.mark.parametrize(
    ("space", "size"),
    [(spaces.Discrete(3), 1), (spaces.MultiDiscrete([2, 300]), 4), (spaces.Box(-2, 3, (3,)), 12)],
)
def test_whole_actions_are_kept_at_their_own_size(space, size):
    agent, envs = assemble(PPO, lambda: Noise(space))
    memory, taken = Replay(agent.context.spaces, 1, 50, 1, GAMMA, np.random.default_rng(0)), []
    for step in drive(agent, envs, 20):
        memory.add(step, step.rewards)
        taken.append(step.actions)
    np.testing.assert_array_equal(everything(memory).actions, np.vstack(taken), strict=True)
    assert memory.actions[0].nbytes == size


def shares(memory, slots):
    counts = Counter(memory.sample(40_000).slots.tolist())
    assert set(counts) == set(slots.tolist())
    return np.array([counts[slot] for slot in slots.tolist()]) / 40_000


@pytest.mark.parametrize("kind", [Replay, PrioritizedReplay])
def test_draws_are_uniform_until_priorities_are_set(kind):
    experience = Experience(1, 3, 2, 0.2)
    memory = filled(kind, experience, 40, 3, 50)
    memory.abandon_episodes([0, 1])
    slots = everything(memory).slots
    np.testing.assert_allclose(shares(memory, slots), 1 / len(slots), rtol=0.12)


def test_draws_follow_the_priorities_and_the_weights_undo_them():
    experience = Experience(2, 2, 1, 0.2)
    memory = filled(PrioritizedReplay, experience, 21, 2, 50)
    slots = everything(memory).slots
    errors = np.random.default_rng(0).uniform(0.5, 9, len(slots)) * (-1) ** slots
    memory.update(slots, errors, 0.6)
    chances = abs(errors) ** 0.6 / (abs(errors) ** 0.6).sum()
    np.testing.assert_allclose(shares(memory, slots), chances, rtol=0.12)
    weights = (len(slots) * chances) ** -0.4
    np.testing.assert_allclose(memory.weights(slots, 0.4), weights / weights.max(), rtol=1e-5)


def test_a_new_transition_gets_the_highest_priority_but_only_once_it_is_whole():
    experience = Experience(0, 1, 1, 0.0)
    memory = filled(PrioritizedReplay, experience, 50, 3, 6)
    memory.update(np.arange(4), np.array([1.0, 8, 2, 4]), 1.0)
    add(memory, experience)
    np.testing.assert_allclose(memory.weights(np.arange(5), 1.0), [1, 1 / 8, 1 / 2, 1 / 4, 1 / 8], rtol=1e-5)
    assert memory.tree[1] == pytest.approx(1 + 8 + 2 + 4 + 8, rel=1e-5)  # no draw is wasted


def test_errors_that_are_not_finite_leave_the_priorities_usable():
    memory = filled(PrioritizedReplay, Experience(0, 1, 1, 0.0), 8, 1, 8)
    memory.update(np.array([3, 4]), np.array([np.nan, np.inf]), 0.6)
    assert set(memory.sample(50).slots) == {3, 4}


@given(KINDS, SEEDS, COPIES, STACKS, st.sampled_from([5, 500]))
def test_a_restored_memory_carries_on_alike(kind, seed, copies, stack, capacity):
    experience = Experience(seed, copies, stack, 0.2)
    memory, twin = filled(kind, experience, capacity, 2, 12), filled(kind, experience, capacity, 2)
    memory.sample(3)
    twin.restore(memory.state())
    step = experience.next()
    for each in (memory, twin):
        each.add(step, step.rewards)
    assert experience.check(memory.sample(20), 2) == experience.check(twin.sample(20), 2)


@given(SEEDS, COPIES, ENDINGS, st.integers(1, 12), st.sampled_from([0.0, 0.6, 1.0]))
def test_advantages_are_the_discounted_sum_of_an_episodes_td_errors(seed, copies, ending, length, trace):
    def value(inputs):
        return np.sin(inputs[..., 0])

    experience, unit = Experience(seed, copies, 1, ending), 2.5
    rollout = Rollout(
        Inputs(experience.spaces.observations, False), experience.spaces.actions, copies, length
    )
    scale = RewardScale(GAMMA, copies)
    scale.moments[-1] = unit
    for start in (0, length):  # the second must not inherit the first's endings
        for _ in range(length):
            step = experience.next()
            rollout.begin(step.observations)
            rollout.add(step, step.rewards)
        values = value(rollout.flat(rollout.inputs))
        found = rollout.advantages(values, value, scale, GAMMA, trace)
        expected = np.zeros((length, copies))
        for t, i in np.ndindex(expected.shape):
            for k, s in enumerate(experience.window(i, start + t, length - t)):
                later = 0 if s.terminated[i] else GAMMA * value(s.next_observations[i])
                delta = s.rewards[i] / unit + later - value(s.observations[i])
                expected[t, i] += (GAMMA * trace) ** k * delta
        np.testing.assert_allclose(found, expected.ravel(), atol=1e-5)
        rollout.clear()
