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
        self.live = np.zeros((copies, size + 1), np.uint32)  # the last column counts the others in use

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
    followed: np.ndarray,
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

    v' is the column of `next_values` that `followed` names, or its only column. A trace ends where the
    next action is worth less than that one, as in Watkins's Q(lambda).
    """
    rows, errors = len(indices) // len(rewards), 0.0
    for i in range(len(rewards)):
        a = int(actions[i, 0]) if stride or rows > 1 else 0
        row, shift = i * rows + a if rows > 1 else i, a * stride
        index, x = indices[row], features[row]
        v = 0.0
        for k in range(len(x)):
            v += weights[index[k] + shift] * x[k]
        has_choice = next_values.shape[1] > 1
        next_v = 0.0 if terminated[i] else next_values[i, int(followed[i, 0]) if has_choice else 0]
        delta = rewards[i] + gamma * next_v - v
        errors += abs(delta)
        if decay == 0:
            for k in range(len(x)):
                weights[index[k] + shift] += alpha * delta * x[k]
            continue

        # The weights move along each part of z as it is formed: the decayed trace, then what x adds.
        z, listed, count = traces[i], live[i], np.uint32(0)
        drift = v - z[-1] if kind == TRUE_ONLINE else 0.0
        along_z, overlap = alpha * (delta + drift), 0.0
        for n in range(listed[-1]):
            f = listed[count] = listed[n]
            z[f] = trace = decay * z[f] * (abs(z[f]) > negligible)
            weights[f] += along_z * trace
            count += np.uint32(trace != 0)
        for k in range(len(x) if kind == TRUE_ONLINE else 0):
            overlap += z[index[k] + shift] * x[k]
        for k in range(len(x)):
            if x[k] != 0:
                feature = index[k] + shift
                added = x[k] - z[feature] if kind == REPLACING else (1 - alpha * overlap) * x[k]
                if z[feature] == 0 and count < len(weights):
                    listed[count] = feature
                    count += np.uint32(1)
                z[feature] += added
                weights[feature] += along_z * added - alpha * drift * x[k]
        listed[-1], z[-1] = count, next_v
        if has_choice and next_values[i, int(next_actions[i, 0])] < next_v:
            _clear(traces, live, i)
    return errors
