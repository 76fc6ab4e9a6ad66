"""A rollout's steps as sequences, for networks with memory. Rows are numbered as in `Rollout.flat`."""

import numpy as np


def links(order: np.ndarray, continues: np.ndarray) -> np.ndarray:
    """For rows taken in this order, how far above each one its step before is, or 0 if it is not above.

    `continues` is [time, copy]: whether the step before was of the same episode.
    """
    places = np.arange(len(order))
    place_of = np.full(continues.size, len(order))
    place_of[order] = places
    distance = places - place_of[order - continues.shape[1]]
    return np.asarray(np.maximum(distance, 0) * continues.flat[order])


def shuffled(continues: np.ndarray, longest: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """An order of the rows in which each `size` of them are a few sequences, side by side in time.

    An episode is one sequence if it has no more than `longest` steps. A longer one is cut at places that
    differ from pass to pass, so that no two nearby steps are always kept apart.
    """
    episode, age = _stretches(~continues.T.ravel())
    is_long = np.bincount(episode) > longest
    phase = rng.integers(longest, size=len(is_long)) * is_long
    sequence, age = _stretches((age == 0) | ((age + phase[episode]) % longest == 0))
    order = np.argsort(rng.permutation(sequence[-1] + 1)[sequence], kind="stable")
    order = order[np.lexsort((age[order], np.arange(len(order)) // size))]
    return np.arange(continues.size).reshape(continues.shape).T.ravel()[order]


def _stretches(begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the number of its stretch, and how far into it it lies."""
    number = np.cumsum(begins) - 1
    return number, np.arange(len(begins)) - np.flatnonzero(begins)[number]
