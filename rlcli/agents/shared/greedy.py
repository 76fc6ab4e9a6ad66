"""Acting on action values: greedy and epsilon-greedy, among the actions that a mask allows."""

import numpy as np

from rlcli.compiling import kernel

NO_DRAWS = np.zeros(0)


@kernel
def _survey(q: np.ndarray, masks: np.ndarray, i: int) -> tuple[float, int, int]:
    """Row i's best allowed value, how many actions are allowed, and how many of them are best."""
    best, allowed, ties = -np.inf, 0, 0
    for a in range(q.shape[1]):
        if masks.shape[1] == 0 or masks[i, a]:
            allowed += 1
            ties = 1 if q[i, a] > best else ties + (q[i, a] == best)
            best = max(best, q[i, a])
    return best, allowed, ties


@kernel
def epsilon_greedy(
    q: np.ndarray, masks: np.ndarray, epsilon: float, draws: np.ndarray, actions: np.ndarray
) -> None:
    """Fill `actions`. Each row's uniform draw explores and breaks ties; with NO_DRAWS the first best wins."""
    unmasked = masks.shape[1] == 0
    for i in range(len(q)):
        best, allowed, ties = _survey(q, masks, i)
        explore, skip = False, 0
        if len(draws):
            explore = draws[i] < epsilon
            skip = int(
                draws[i] / epsilon * allowed if explore else (draws[i] - epsilon) / (1 - epsilon) * ties
            )
        actions[i, 0] = 0
        for a in range(q.shape[1]):
            if (unmasked or masks[i, a]) and (explore or not q[i, a] < best) and skip >= 0:
                actions[i, 0] = a
                skip -= 1


def choose(q: np.ndarray, masks: np.ndarray, epsilon: float, rng: np.random.Generator | None) -> np.ndarray:
    """Greedy actions, or epsilon-greedy ones if given `rng`."""
    actions = np.empty((len(q), 1), np.float32)
    epsilon_greedy(q, masks, epsilon, NO_DRAWS if rng is None else rng.random(len(q)), actions)
    return actions


def best_value(q: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(masks, q, -np.inf) if masks.shape[1] else q).max(axis=1)


def chances(q: np.ndarray, masks: np.ndarray, epsilon: float) -> np.ndarray:
    """The probability that `epsilon_greedy` gives each action."""
    _chances(q, masks, epsilon, result := np.empty(q.shape))
    return result


@kernel
def _chances(q: np.ndarray, masks: np.ndarray, epsilon: float, result: np.ndarray) -> None:
    for i in range(len(q)):
        best, allowed, ties = _survey(q, masks, i)
        for a in range(q.shape[1]):
            chance = epsilon / allowed + (q[i, a] == best) * (1 - epsilon) / ties
            result[i, a] = chance if masks.shape[1] == 0 or masks[i, a] else 0
