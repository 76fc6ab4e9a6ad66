"""Prioritised replay (Schaul et al., 2016): a transition is drawn in proportion to |TD error|^alpha."""

import numpy as np

from rlcli.agents.replay import FRAME_ONLY, Replay
from rlcli.compiling import kernel
from rlcli.spaces import Spaces, Transition

_FLOOR = 1e-6  # keeps a transition with no error drawable


class PrioritizedReplay(Replay):
    saved = (*Replay.saved, "tree", "highest")

    def __init__(
        self, spaces: Spaces, copies: int, capacity: int, n_step: int, gamma: float, rng: np.random.Generator
    ) -> None:
        super().__init__(spaces, copies, capacity, n_step, gamma, rng)
        self.tree = np.zeros(2 * self.size)  # node i sums nodes 2i and 2i + 1; slot s is node size + s
        self.highest = np.ones(copies)  # the priority of each copy's next transition: the largest so far

    def add(self, step: Transition, rewards: np.ndarray) -> None:
        super().add(step, rewards)
        _assign(self.tree, self.newest, self.highest)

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
        priorities = (np.abs(errors) + _FLOOR) ** alpha
        _assign(self.tree, slots, priorities)
        np.maximum(self.highest, priorities.max(), out=self.highest)


@kernel
def _assign(tree: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    for i in range(len(slots)):
        node = len(tree) // 2 + slots[i]
        tree[node] = priorities[i]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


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
