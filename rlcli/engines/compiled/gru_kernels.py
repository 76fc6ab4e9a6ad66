"""The GRU's recurrence and its gradient through time, over linked rows (see `engines.recurrent`).

    r = sigmoid(x_r + u_r),  z = sigmoid(x_z + u_z),  n = tanh(x_n + r u_n),  h' = n + z (h - n)

x is the encoder's output, and u = h W + b. Each holds its parts for r, z and n side by side.
Neighbouring rows that do not depend on each other are a wave, and share one matrix product.
"""

import numpy as np

from rlcli.compiling import kernel
from rlcli.engines.compiled.blas import gemm
from rlcli.engines.compiled.mlp_kernels import ONE, P1, P2, P3, Q1, Q2, Q3, Q4, TANH_FLAT, ZERO

HALF = np.float32(0.5)
WORK_FOR_BLAS = 16 * 64 * 192  # it copies W on each call, which only this many multiply-adds repay
NEGLIGIBLE = np.float32(1e-20)  # a fading gradient or state is flushed here, since denormal floats are slow


@kernel
def _tanh(x: np.float32) -> np.float32:
    """The MLP's rational fit, for one number."""
    x = TANH_FLAT if x > TANH_FLAT else x
    x = -TANH_FLAT if x < -TANH_FLAT else x
    s = x * x
    return x * (ONE + s * (P1 + s * (P2 + s * P3))) / (ONE + s * (Q1 + s * (Q2 + s * (Q3 + s * Q4))))


@kernel
def _multiply(a: np.ndarray, b: np.ndarray, c: np.ndarray, start: int, stop: int) -> None:
    """c[start:stop] = a[start:stop] b."""
    depth, width = b.shape
    if (stop - start - 2) * b.size >= WORK_FOR_BLAS or depth % 4:
        gemm(False, False, stop - start, width, depth, a[start], depth, b, width, c[start], width)
        return
    for i in range(start, stop):
        for j in range(width):
            c[i, j] = 0
        for quarter in range(depth // 4):
            k = 4 * quarter
            x0, x1, x2, x3 = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            for j in range(width):
                c[i, j] += x0 * b[k, j] + x1 * b[k + 1, j] + x2 * b[k + 2, j] + x3 * b[k + 3, j]


@kernel
def _row_before(rows: np.ndarray, i: int) -> int:
    """The row of the step before, or a negative number."""
    link = int(rows[i, -1])
    return i - link if link else -1


@kernel
def forward(
    rows: np.ndarray,
    state_column: int,
    weight: np.ndarray,
    bias: np.ndarray,
    gates: np.ndarray,
    before: np.ndarray,
    u: np.ndarray,
    features: np.ndarray,
) -> None:
    """`gates` comes as x and leaves as r, z and n. `before` gets h, and `features` h' and then the inputs."""
    count, width = len(rows), before.shape[1]
    stop = int(ZERO)  # a literal would have `_multiply` compiled twice
    while stop < count:
        start = stop
        for i in range(start, count):
            earlier = _row_before(rows, i)
            if earlier >= start:
                break
            h = rows[i][state_column:] if earlier < 0 else features[earlier]
            for j in range(width):
                before[i, j] = h[j]
            stop += 1
        _multiply(before, weight, u, start, stop)
        for i in range(start, stop):
            for j in range(3 * width):
                u[i, j] += bias[j]
            for j in range(2 * width):
                gates[i, j] = HALF + HALF * _tanh(HALF * (gates[i, j] + u[i, j]))
            r, z, n, u_n = gates[i], gates[i][width:], gates[i][2 * width :], u[i][2 * width :]
            for j in range(width):
                n[j] = _tanh(n[j] + r[j] * u_n[j])
            for j in range(width):
                after = n[j] + z[j] * (before[i, j] - n[j])
                features[i, j] = ZERO if abs(after) < NEGLIGIBLE else after
            inputs = features[i][width:]
            for j in range(len(inputs)):
                inputs[j] = rows[i, j]


@kernel
def backward(
    rows: np.ndarray,
    transposed: np.ndarray,
    gates: np.ndarray,
    before: np.ndarray,
    u: np.ndarray,
    delta: np.ndarray,
    passed: np.ndarray,
    weight_gradient: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    """`delta` starts with the gradient at h'. `gates` leaves as the gradient at x, and `u` as that at u."""
    count, width = len(rows), before.shape[1]
    for j in range(3 * width):
        bias_gradient[j] = 0
    start = count
    while start:
        stop, awaited = start, -1  # the latest row to which this wave has a gradient to pass
        while start - 1 > awaited:
            start -= 1
            awaited = max(awaited, _row_before(rows, start))
        for i in range(start, stop):
            r, z, n, slope = gates[i], gates[i][width:], gates[i][2 * width :], delta[i]
            u_r, u_z, u_n = u[i], u[i][width:], u[i][2 * width :]
            for j in range(width):
                slope[j] = ZERO if abs(slope[j]) < NEGLIGIBLE else slope[j]
            for j in range(width):
                u_z[j] = slope[j] * (before[i, j] - n[j]) * z[j] * (ONE - z[j])
            for j in range(width):
                n[j] = slope[j] * (ONE - z[j]) * (ONE - n[j] * n[j])
                slope[j] *= z[j]
            for j in range(width):
                u_r[j] = n[j] * u_n[j] * r[j] * (ONE - r[j])
                u_n[j] = n[j] * r[j]
            for j in range(2 * width):
                gates[i, j] = u[i, j]
            for j in range(3 * width):
                bias_gradient[j] += u[i, j]
        if awaited >= 0:
            _multiply(u, transposed, passed, start, stop)
        for i in range(start, stop):
            earlier = _row_before(rows, i)
            if earlier >= 0:
                for j in range(width):
                    delta[earlier, j] += delta[i, j] + passed[i, j]
    gemm(True, False, width, 3 * width, count, before, width, u, 3 * width, weight_gradient, 3 * width)
