"""Replay memory that stores each frame once and serves n-step transitions.

Each copy of the environment has its own ring of slots. A slot holds a frame, and what happened after
it. The next observation is the next slot's, so only a truncated episode's last frame and a stacked
observation's first frames take slots of their own.
"""

from typing import NamedTuple

import numpy as np

from rlcli.compiling import kernel
from rlcli.spaces import Spaces, Transition
from rlcli.state import State, Stateful, fill, require_memory

FRAME_ONLY, CONTINUES, TERMINATED, TRUNCATED = range(4)  # what happened after a slot's frame
WRITTEN, MID_EPISODE = range(2)  # the columns of `Replay.rings`


class Batch(NamedTuple):
    slots: np.ndarray
    observations: np.ndarray
    actions: np.ndarray  # rows of float32, as in a Transition
    returns: np.ndarray  # the discounted rewards of up to n steps
    discounts: np.ndarray  # gamma to the power of those steps, or 0 after a termination
    next_observations: np.ndarray
    next_masks: np.ndarray


class Replay(Stateful):
    saved: tuple[str, ...] = ("rings", "rng")
    _COLUMNS = ("frames", "masks", "actions", "rewards", "outcomes")

    def __init__(
        self, spaces: Spaces, copies: int, capacity: int, n_step: int, gamma: float, rng: np.random.Generator
    ) -> None:
        self.n_step, self.gamma, self.rng = n_step, gamma, rng
        self._width, stack = spaces.observations.width, spaces.observations.stacked_frames
        self._copies, self._stack = copies, stack
        # The extra slots keep a whole n-step window in even the smallest memory.
        self._ring_size = max(-(-capacity // copies), n_step + stack) + stack
        self.size = size = self._ring_size * copies
        actions = spaces.actions
        action_type = np.dtype(np.float32) if actions.continuous else np.min_scalar_type(actions.count)
        slot_bytes = 4 * self._width // stack + actions.mask_width + actions.width * action_type.itemsize + 5
        require_memory(
            size * slot_bytes, f"A replay memory of {capacity:,} transitions", "Lower agent.buffer_size."
        )
        self.frames = np.zeros((size, self._width // stack), np.float32)
        self.masks = np.zeros((size, actions.mask_width), bool)
        self.actions = np.zeros((size, actions.width), action_type)
        self.rewards = np.zeros(size, np.float32)
        self.outcomes = np.zeros(size, np.uint8)
        self.rings = np.zeros((copies, 2), np.int64)
        self.newest = np.zeros(copies, np.int64)  # the slot of each copy's last transition
        self._batch = self._empty_batch(0)

    def add(self, step: Transition, rewards: np.ndarray) -> None:
        _add(
            self.frames, self.masks, self.actions, self.rewards, self.outcomes, self.rings, self.newest,
            step.observations, step.actions, rewards, step.next_observations, step.next_masks,
            step.terminated, step.truncated,
        )  # fmt: skip

    def abandon_episodes(self, copies: list[int]) -> np.ndarray:
        """Mark these copies' unfinished episodes as truncated. Returns the slots of their last steps."""
        cut = np.array([copy for copy in copies if self.rings[copy, MID_EPISODE]], np.int64)
        slots: np.ndarray = (self.rings[cut, WRITTEN] - 2) % self._ring_size * self._copies + cut
        self.outcomes[slots], self.rings[cut, MID_EPISODE] = TRUNCATED, False
        return slots

    @property
    def used(self) -> int:
        """No slot from this one on has been written."""
        written = self.rings.item(0) if self._copies == 1 else int(self.rings[:, WRITTEN].max())
        return min(written * self._copies, self.size)

    def reserve(self, count: int) -> None:
        """Make the arrays that samples of this size reuse, or refuse a size that cannot fit."""
        self._batch = self._empty_batch(count)

    def sample(self, count: int) -> Batch:
        """Transitions drawn with replacement, once n steps of each copy are stored. The arrays are reused."""
        if len(self._batch.slots) != count:
            self.reserve(count)
        found = 0
        while found < count:  # a draw that is no whole transition is rejected
            found = self._gather(*self._draw(count - found + 8), self._batch, found)
        return self._batch

    def _draw(self, count: int) -> tuple[np.ndarray, int]:
        """Candidates, and the factor that makes them slots."""
        return self.rng.random(count), self.used

    def latest(self, count: int) -> Batch:
        """The last `count` transitions, rounded up to whole steps of every copy.

        They lag by n - 1 steps even where an episode has ended, so that each transition has its turn.
        """
        steps = -(-count // self._copies)
        depth = steps + self.n_step - 1
        ages = np.arange(1, min(self._ring_size, depth * (self._stack + 1)) + 1)[:, None]
        slots = (self.rings[:, WRITTEN] - ages) % self._ring_size * self._copies + np.arange(self._copies)
        held = self.outcomes[slots] != FRAME_ONLY
        ranks = held.cumsum(axis=0)
        oldest = np.minimum(ranks[-1], depth)
        return self._take(slots[held & (oldest - steps < ranks) & (ranks <= oldest)])

    def take(self, start: int, stop: int) -> Batch:
        """The whole transitions among these slots."""
        return self._take(np.arange(start, stop))

    def _take(self, slots: np.ndarray) -> Batch:
        batch = self._empty_batch(len(slots))
        found = self._gather(slots.astype(float), 1, batch, 0)
        return Batch(*(column[:found] for column in batch))

    def _gather(self, candidates: np.ndarray, factor: int, batch: Batch, found: int) -> int:
        return _gather(
            self.frames, self.masks, self.actions, self.rewards, self.outcomes, self._copies,
            self.n_step, self.gamma, candidates, factor, found, *batch,
        )  # fmt: skip

    def _empty_batch(self, count: int) -> Batch:
        require_memory(8 * count * (self._width + 4), f"A batch of {count:,}", "Lower agent.batch_size.")
        slots, actions = np.zeros(count, np.int64), np.zeros((count, self.actions.shape[1]), np.float32)
        observations, next_observations = np.zeros((2, count, self._width), np.float32)
        returns, discounts = np.zeros((2, count))
        masks = np.zeros((count, self.masks.shape[1]), bool)
        return Batch(slots, observations, actions, returns, discounts, next_observations, masks)

    def state(self) -> State:
        return super().state() | {name: getattr(self, name)[: self.used] for name in self._COLUMNS}

    def restore(self, state: State) -> None:
        super().restore(state)
        for name in self._COLUMNS:
            fill(getattr(self, name)[: self.used], state[name])


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@kernel
def _add(
    frames: np.ndarray,
    masks: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    outcomes: np.ndarray,
    rings: np.ndarray,
    newest: np.ndarray,
    observation: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    next_observation: np.ndarray,
    next_mask: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> None:
    copies, (size, width) = len(rings), frames.shape
    stack = observation.shape[1] // width
    for i in range(copies):
        # An episode's first step writes all its observation's frames; any step then writes the next frame.
        for frame in range(stack if rings[i, MID_EPISODE] else 0, stack + 1):
            slot = (rings[i, WRITTEN] * copies + i) % size
            if frame == stack:
                newest[i] = here = (slot - copies) % size
                rewards[here] = reward[i]
                for a in range(actions.shape[1]):
                    actions[here, a] = action[i, a]
                outcomes[here] = TERMINATED if terminated[i] else TRUNCATED if truncated[i] else CONTINUES
                if terminated[i]:
                    break
                for a in range(masks.shape[1]):
                    masks[slot, a] = next_mask[i, a]
            source = (
                observation[i, frame * width :]
                if frame < stack
                else next_observation[i, (stack - 1) * width :]
            )
            _copy(source, frames[slot], width)
            outcomes[slot] = outcomes[(slot + (stack - 1) * copies) % size] = FRAME_ONLY
            rings[i, WRITTEN] += 1
        rings[i, MID_EPISODE] = not (terminated[i] or truncated[i])


@kernel
def _gather(
    frames: np.ndarray,
    masks: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    outcomes: np.ndarray,
    copies: int,
    n_step: int,
    gamma: float,
    candidates: np.ndarray,
    factor: int,
    found: int,
    slots: np.ndarray,
    observations: np.ndarray,
    taken: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    next_observations: np.ndarray,
    next_masks: np.ndarray,
) -> int:
    size, width = frames.shape
    stack = observations.shape[1] // width
    for candidate in range(len(candidates)):
        if found == len(slots):
            break
        first = last = int(candidates[candidate] * factor)
        total, discount, outcome = 0.0, 1.0, CONTINUES
        for _ in range(n_step):
            outcome = outcomes[last]
            total += discount * rewards[last]
            discount *= gamma
            if outcome != TERMINATED:  # what follows a termination is never read, so any frame will do
                last = last + copies if last + copies < size else last + copies - size
            if outcome != CONTINUES:
                break
        if outcome == FRAME_ONLY:
            continue
        slots[found], returns[found] = first, total
        for a in range(actions.shape[1]):
            taken[found, a] = actions[first, a]
        discounts[found] = 0.0 if outcome == TERMINATED else discount
        for frame in range(stack):
            back = (stack - 1 - frame) * copies  # a negative index wraps round the ring
            _copy(frames[first - back], observations[found, frame * width :], width)
            _copy(frames[last - back], next_observations[found, frame * width :], width)
        for a in range(masks.shape[1]):
            next_masks[found, a] = masks[last, a] or outcome == TERMINATED
        found += 1
    return found
