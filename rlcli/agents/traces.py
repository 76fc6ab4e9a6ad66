"""The linear update, dw = alpha (target - v) x, and its eligibility traces (Sutton and Barto, ch. 12).

delta = r + gamma v' - v
accumulating   z = gamma lambda z + x                         dw = alpha delta z
replacing      z = gamma lambda z, but x where x is active    dw = alpha delta z
true online    z = gamma lambda z + (1 - alpha gamma lambda z.x) x
               dw = alpha (delta + v - v_old) z - alpha (v - v_old) x
"""

import numpy as np

from rlcli.compiling import kernel
from rlcli.state import State, Stateful, require_memory

KINDS = ("accumulating", "replacing", "true-online")
_, REPLACING, TRUE_ONLINE = range(3)


class Traces(Stateful):
    """Each copy's trace z, and a list of where it is not zero, so that no step visits the whole table."""

    def __init__(self, copies: int, size: int) -> None:
        require_memory(12 * copies * size, "The eligibility traces", "Use fewer features or environments.")
        self.z = np.zeros((copies, size + 1))  # the last column is v_old
        self.live = np.zeros((copies, size + 1), np.int32)  # the last column counts the others in use

    def clear(self, copy: int) -> None:
        _clear(self.z, self.live, copy)

    def state(self) -> State:
        lists = [live[: live[-1]] for live in self.live]
        return {
            "live": lists,
            "z": [z[live] for z, live in zip(self.z, lists, strict=True)],
            "old": self.z[:, -1],
        }

    def restore(self, state: State) -> None:
        for copy, (live, z) in enumerate(zip(state["live"], state["z"], strict=True)):
            live = np.asarray(live)
            self.live[copy, : len(live)], self.live[copy, -1], self.z[copy, live] = live, len(live), z
        self.z[:, -1] = state["old"]


@kernel
def _clear(traces: np.ndarray, live: np.ndarray, copy: int) -> None:
    for n in range(live[copy, -1]):
        traces[copy, live[copy, n]] = 0
    live[copy, -1] = traces[copy, -1] = 0


@kernel
def td_update(
    weights: np.ndarray,
    stride: int,
    indices: np.ndarray,
    features: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    next_values: np.ndarray,
    next_actions: np.ndarray,
    alpha: float,
    gamma: float,
    decay: float,
    kind: int,
    negligible: float,
    traces: np.ndarray,
    live: np.ndarray,
) -> float:
    """One update for each row, in turn. `decay` is gamma lambda. Returns the sum of |delta|.

    v' is the column of `next_values` that `next_actions` names, or its only column.
    """
    rows, errors = len(indices) // len(rewards), 0.0
    for i in range(len(rewards)):
        a = int(actions[i, 0]) if stride or rows > 1 else 0
        index, x, shift = indices[i * rows + a % rows], features[i * rows + a % rows], a * stride
        v = 0.0
        for k in range(len(x)):
            v += weights[index[k] + shift] * x[k]
        next_v = (
            0.0
            if terminated[i]
            else next_values[i, int(next_actions[i, 0]) if next_values.shape[1] > 1 else 0]
        )
        delta = rewards[i] + gamma * next_v - v
        errors += abs(delta)

        along_x = alpha * delta
        if decay > 0:
            z, listed, count, overlap = traces[i], live[i], 0, 0.0
            for n in range(listed[-1]):
                f = listed[count] = listed[n]
                z[f] = decay * z[f] if abs(z[f]) > negligible else 0.0
                count += z[f] != 0
            for k in range(len(x) if kind == TRUE_ONLINE else 0):
                overlap += z[index[k] + shift] * x[k]
            for k in range(len(x)):
                f = index[k] + shift
                added = (1 - alpha * overlap) * x[k]
                if added != 0:
                    if z[f] == 0 and count < len(weights):
                        listed[count] = f
                        count += 1
                    z[f] = added if kind == REPLACING else z[f] + added
            drift = v - z[-1] if kind == TRUE_ONLINE else 0.0
            for n in range(count):
                weights[listed[n]] += alpha * (delta + drift) * z[listed[n]]
            listed[-1], z[-1], along_x = count, next_v, -alpha * drift
        for k in range(len(x)):
            weights[index[k] + shift] += along_x * x[k]
    return errors
