"""Prioritised replay (Schaul et al., 2016): a transition is drawn in proportion to |TD error|^alpha."""

import numpy as np

from rlcli.compiling import kernel
from rlcli.experience.replay import CONTINUES, FRAME_ONLY, Replay
from rlcli.spaces import Spaces, Transition

_FLOOR = 1e-6  # keeps a transition with no error drawable
_CEILING = 1e30  # keeps the tree's sums finite, so that a diverged network is reported and no draw hangs


class PrioritizedReplay(Replay):
    saved = (*Replay.saved, "tree", "highest")

    def __init__(
        self, spaces: Spaces, copies: int, capacity: int, n_step: int, gamma: float, rng: np.random.Generator
    ) -> None:
        super().__init__(spaces, copies, capacity, n_step, gamma, rng)
        self.tree = np.zeros(2 * self.size)  # node i sums nodes 2i and 2i + 1; slot s is node size + s
        self.highest = 1.0  # the priority of a new transition: the largest so far

    def add(self, step: Transition, rewards: np.ndarray) -> None:
        super().add(step, rewards)
        _admit(self.tree, self.outcomes, self.newest, self._copies, self.n_step, self.highest)

    def abandon_episodes(self, copies: list[int]) -> np.ndarray:
        slots = super().abandon_episodes(copies)
        _admit(self.tree, self.outcomes, slots, self._copies, self.n_step, self.highest)
        return slots

    def _draw(self, count: int) -> tuple[np.ndarray, int]:
        draws = self.rng.random(count)
        _descend(self.tree, draws)
        slots = draws.astype(np.int64)
        if len(stale := slots[self.outcomes[slots] == FRAME_ONLY]):
            _assign(self.tree, stale, np.zeros(len(stale)))
        return draws, 1

    def weights(self, slots: np.ndarray, beta: float) -> np.ndarray:
        """Importance weights, (N P(i))^-beta, over the batch's largest."""
        priorities = self.tree[self.size + slots]
        return np.asarray((priorities.min() / priorities) ** beta)

    def update(self, slots: np.ndarray, errors: np.ndarray, alpha: float) -> None:
        priorities = np.fmin(np.abs(errors) + _FLOOR, _CEILING) ** alpha
        _assign(self.tree, slots, priorities)
        self.highest = max(self.highest, float(priorities.max()))


@kernel
def _set(tree: np.ndarray, slot: int, priority: float) -> None:
    node = len(tree) // 2 + slot
    tree[node] = priority
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _assign(tree: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    for i in range(len(slots)):
        _set(tree, slots[i], priorities[i])


@kernel
def _admit(
    tree: np.ndarray, outcomes: np.ndarray, newest: np.ndarray, copies: int, n_step: int, priority: float
) -> None:
    """Give `priority` to the transitions that these steps complete. Sooner, they would crowd the draws."""
    for i in range(len(newest)):
        slot, ended = newest[i], outcomes[newest[i]] != CONTINUES
        for back in range(n_step):
            if ended or back == n_step - 1:
                _set(tree, slot, priority)
            elif back == 0:
                _set(tree, slot, 0.0)
            slot = (slot - copies) % len(outcomes)
            if outcomes[slot] != CONTINUES:
                break


@kernel
def _descend(tree: np.ndarray, draws: np.ndarray) -> None:
    """Replace each uniform draw with the slot at that point of the total priority."""
    for i in range(len(draws)):
        node, rest = 1, draws[i] * tree[1]
        while node < len(tree) // 2:
            node *= 2
            if rest >= tree[node] and tree[node + 1] > 0:
                rest -= tree[node]
                node += 1
        draws[i] = node - len(tree) // 2
