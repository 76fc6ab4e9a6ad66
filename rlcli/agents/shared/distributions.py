"""Policies over actions, as functions of a network's outputs, with their derivatives worked out."""

import math
from typing import NamedTuple

import numpy as np

from rlcli.compiling import kernel, rule
from rlcli.engines.base import check_gradient
from rlcli.spaces import Actions

_NO_DRAWS = np.zeros((0, 0))
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Likelihood(NamedTuple):
    """For each row: log p(a|s) and the entropy, and the gradient of each with respect to the outputs."""

    log_probability: np.ndarray
    score: np.ndarray
    entropy: np.ndarray
    entropy_gradient: np.ndarray


class Categorical:
    """An independent softmax for each component of a Discrete, MultiDiscrete or MultiBinary action."""

    constants = 0

    def __init__(self, actions: Actions) -> None:
        self.choices, self.outputs = actions.choices, actions.count

    def probabilities(self, logits: np.ndarray, masks: np.ndarray) -> np.ndarray:
        probabilities, logs = np.empty((2, *logits.shape), np.float32)
        _softmax(logits, masks, self.choices, probabilities, logs)
        return probabilities

    def sample(self, logits: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Sampled actions, or the likeliest if `rng` is None."""
        actions = np.empty((len(logits), len(self.choices)), np.float32)
        draws = _NO_DRAWS if rng is None else rng.random(actions.shape)
        _pick(logits, masks, self.choices, draws, np.empty_like(logits), np.empty_like(logits), actions)
        return actions

    def likelihood(self, logits: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> Likelihood:
        rows = len(logits)
        result = Likelihood(
            np.empty(rows, "f4"), np.empty_like(logits), np.empty(rows, "f4"), np.empty_like(logits)
        )
        _categorical_likelihood(logits, masks, self.choices, actions, *result)
        return result


@kernel
def _softmax(
    logits: np.ndarray, masks: np.ndarray, choices: np.ndarray, probabilities: np.ndarray, logs: np.ndarray
) -> None:
    """A masked choice gets probability 0, and 0 for its logarithm too."""
    unmasked = masks.shape[1] == 0
    for i in range(len(logits)):
        stop = 0
        for head in range(len(choices)):
            start, stop = stop, stop + choices[head]
            top, total = np.float32(-np.inf), np.float32(0)
            for k in range(start, stop):
                if unmasked or masks[i, k]:
                    top = max(top, logits[i, k])
            for k in range(start, stop):
                probabilities[i, k] = np.exp(logits[i, k] - top) if unmasked or masks[i, k] else np.float32(0)
                total += probabilities[i, k]
            log_total = top + np.log(total)
            for k in range(start, stop):
                probabilities[i, k] /= total
                logs[i, k] = logits[i, k] - log_total if unmasked or masks[i, k] else np.float32(0)


@kernel
def _pick(
    logits: np.ndarray,
    masks: np.ndarray,
    choices: np.ndarray,
    draws: np.ndarray,
    probabilities: np.ndarray,
    logs: np.ndarray,
    actions: np.ndarray,
) -> None:
    _softmax(logits, masks, choices, probabilities, logs)
    for i in range(len(logits)):
        stop = 0
        for head in range(len(choices)):
            start, stop = stop, stop + choices[head]
            chosen, below = -1, 0.0
            for k in range(start, stop):
                if probabilities[i, k] > 0 and (
                    below <= draws[i, head] if len(draws) else chosen < 0 or logits[i, k] > logits[i, chosen]
                ):
                    chosen = k
                below += probabilities[i, k]
            actions[i, head] = max(chosen - start, 0)


@kernel
def _categorical_likelihood(
    logits: np.ndarray,
    masks: np.ndarray,
    choices: np.ndarray,
    actions: np.ndarray,
    log_probability: np.ndarray,
    score: np.ndarray,
    entropy: np.ndarray,
    entropy_gradient: np.ndarray,
) -> None:
    """d log p(a) / d logit_k = [k = a] - p_k, and dH / d logit_k = -p_k (log p_k + H)."""
    p, log_p = score, entropy_gradient  # each is overwritten once it has been used
    _softmax(logits, masks, choices, p, log_p)
    for i in range(len(logits)):
        log_probability[i] = entropy[i] = stop = 0
        for head in range(len(choices)):
            start, stop = stop, stop + choices[head]
            taken, head_entropy = start + int(actions[i, head]), np.float32(0)
            for k in range(start, stop):
                head_entropy -= p[i, k] * log_p[i, k]
            log_probability[i] += log_p[i, taken]
            entropy[i] += head_entropy
            for k in range(start, stop):
                entropy_gradient[i, k] = -p[i, k] * (log_p[i, k] + head_entropy)
                score[i, k] = np.float32(k == taken) - p[i, k]


class Gaussian:
    """Independent normals for a Box. The outputs are the means, then log spreads that ignore the state.

    The environment gets the action clipped to its bounds; the likelihood is of the action as drawn.
    """

    def __init__(self, actions: Actions, initial_std: float) -> None:
        self.outputs = self.constants = actions.amounts
        self._log_initial = np.float32(math.log(initial_std))

    def sample(self, outputs: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        shape = (len(outputs), self.outputs)
        actions = np.zeros(shape, np.float32) if rng is None else rng.standard_normal(shape, np.float32)
        check_gradient(_shift_and_scale(outputs, self._log_initial, actions))
        return actions

    def likelihood(self, outputs: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> Likelihood:
        mean, log_std = outputs[:, : self.outputs], outputs[:, self.outputs :] + self._log_initial
        log_p, by_mean, by_log_std, entropy = normal_likelihood(actions - mean, log_std)
        entropy_gradient = np.zeros_like(outputs)
        entropy_gradient[:, self.outputs :] = 1
        score = np.concatenate([by_mean, by_log_std], axis=1)
        return Likelihood(log_p.sum(1), score, entropy.sum(1), entropy_gradient)


class Product:
    """Choices and amounts, independent given the state: their log probabilities and entropies add.

    The outputs are the `Categorical`'s, then the `Gaussian`'s.
    """

    def __init__(self, actions: Actions, initial_std: float) -> None:
        self._choices, self._amounts = Categorical(actions), Gaussian(actions, initial_std)
        self.outputs, self.constants = self._choices.outputs + self._amounts.outputs, self._amounts.constants

    def probabilities(self, outputs: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return self._choices.probabilities(_halves(outputs, self._choices.outputs)[0], masks)

    def sample(self, outputs: np.ndarray, masks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        logits, normals = _halves(outputs, self._choices.outputs)
        drawn = self._choices.sample(logits, masks, rng), self._amounts.sample(normals, masks, rng)
        return np.concatenate(drawn, axis=1)

    def likelihood(self, outputs: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> Likelihood:
        logits, normals = _halves(outputs, self._choices.outputs)
        choices, amounts = _halves(actions, len(self._choices.choices))
        one = self._choices.likelihood(logits, masks, choices)
        other = self._amounts.likelihood(normals, masks, amounts)
        return Likelihood(
            one.log_probability + other.log_probability,
            np.concatenate([one.score, other.score], axis=1),
            one.entropy + other.entropy,
            np.concatenate([one.entropy_gradient, other.entropy_gradient], axis=1),
        )


def _halves(rows: np.ndarray, at: int) -> tuple[np.ndarray, np.ndarray]:
    """Copies, since a kernel is compiled anew for arrays that are not contiguous."""
    return rows[:, :at].copy(), rows[:, at:].copy()


def distribution(actions: Actions, initial_std: float) -> Categorical | Gaussian | Product:
    if not actions.amounts:
        return Categorical(actions)
    return Gaussian(actions, initial_std) if actions.continuous else Product(actions, initial_std)


@rule
def normal_likelihood(deviation: np.ndarray, log_std: np.ndarray) -> tuple[np.ndarray, ...]:
    """For an action `deviation` from the mean: log p, its gradients by the mean and by log_std, and H."""
    std = np.exp(log_std)
    z = deviation / std
    log_p = -z * z / 2 - log_std - _LOG_ROOT_TWO_PI
    entropy = 0.5 + log_std + _LOG_ROOT_TWO_PI
    return log_p, z / std, z * z - 1, entropy


@kernel
def _shift_and_scale(outputs: np.ndarray, log_initial: np.float32, actions: np.ndarray) -> float:
    """Turn standard normal draws into actions. Returns their sum, to show any that is not finite."""
    total, width = 0.0, actions.shape[1]
    for i in range(len(actions)):
        for j in range(width):
            actions[i, j] = outputs[i, j] + np.exp(outputs[i, width + j] + log_initial) * actions[i, j]
            total += actions[i, j]
    return total
