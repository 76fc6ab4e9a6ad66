"""The compiled MLP's arithmetic: forward, backward and Adam.

A layer's parameters are its weights [fan_in, fan_out], its bias, then LayerNorm's gain and bias. The
workspace holds, layer by layer, the activations, then LayerNorm's normalised values and scales.
"""

from itertools import pairwise

import numpy as np

from rlcli.compiling import kernel
from rlcli.engines.compiled.blas import gemm

FAN_IN, FAN_OUT, PARAMETERS, WORK, TANH, NORM = range(6)  # the columns of a plan, which has a row per layer
ZERO, ONE = np.float32(0), np.float32(1)
TANH_FLAT = np.float32(7.9)
P1, P2, P3 = np.array([0.129389828, 0.00296515078, 1.15779726e-05], np.float32)
Q1, Q2, Q3, Q4 = np.array([0.462722445, 0.0238738023, 0.000240646343, 2.50650082e-07], np.float32)
LAYER_NORM_EPSILON = np.float32(1e-5)  # as in torch
FEW_ROWS = 4  # a product with no more rows than this is faster as a loop than through BLAS
WORTH_SKIPPING = 32 * 64  # rows times fan_in, from which leaving out dead units pays for the copying
TINY = np.float32(1e-30)  # Adam's moments are flushed below this, since denormal floats are slow


def plan(sizes: list[int], activation: str, layer_norm: bool) -> np.ndarray:
    layers, parameters, work = [], 0, 0
    for layer, (fan_in, fan_out) in enumerate(pairwise(sizes)):
        norm = layer_norm and layer < len(sizes) - 2
        layers.append((fan_in, fan_out, parameters, work, activation == "tanh", norm))
        parameters += fan_out * (fan_in + 1 + 2 * norm)
        work += 2 * fan_out + 1 if norm else fan_out
    return np.array(layers, np.int64)


def workspace_size(plan: np.ndarray, rows: int) -> int:
    """Enough for the activations, or for the three buffers that `backward` works in."""
    return max(rows * int(plan[-1, WORK]), 3 * max(rows * int(plan[:, FAN_OUT].max()), int(plan[0, FAN_IN])))


@kernel
def _tanh(values: np.ndarray, count: int) -> None:
    """A minimax rational fit, good to float32's precision. Unlike the C library's, it vectorises."""
    for i in range(count):
        x = TANH_FLAT if values[i] > TANH_FLAT else values[i]
        x = -TANH_FLAT if x < -TANH_FLAT else x
        s = x * x
        above = ONE + s * (P1 + s * (P2 + s * P3))
        values[i] = x * above / (ONE + s * (Q1 + s * (Q2 + s * (Q3 + s * Q4))))


@kernel
def _normalize(values: np.ndarray, parameters: np.ndarray, rows: int, width: int, floor: np.float32) -> None:
    gain, bias = parameters, parameters[width:]
    scales = values[2 * rows * width :]
    for i in range(rows):
        row, normalized = values[i * width :], values[(rows + i) * width :]
        mean = variance = ZERO
        for j in range(width):
            mean += row[j]
        mean /= np.float32(width)
        for j in range(width):
            variance += (row[j] - mean) * (row[j] - mean)
        scales[i] = scale = ONE / np.sqrt(variance / np.float32(width) + LAYER_NORM_EPSILON)
        for j in range(width):
            normalized[j] = (row[j] - mean) * scale
        for j in range(width):
            total = normalized[j] * gain[j] + bias[j]
            row[j] = floor if total < floor else total


@kernel
def _normalize_backward(
    delta: np.ndarray, values: np.ndarray, gain: np.ndarray, gradient: np.ndarray, rows: int, width: int
) -> None:
    bias_gradient, scales = gradient[width:], values[2 * rows * width :]
    for j in range(2 * width):
        gradient[j] = 0
    for i in range(rows):
        row, normalized = delta[i * width :], values[(rows + i) * width :]
        for j in range(width):
            gradient[j] += row[j] * normalized[j]
            bias_gradient[j] += row[j]
        mean = slope = ZERO
        for j in range(width):
            mean += row[j] * gain[j]
            slope += row[j] * gain[j] * normalized[j]
        mean, slope, scale = mean / np.float32(width), slope / np.float32(width), scales[i]
        for j in range(width):
            row[j] = (row[j] * gain[j] - mean - normalized[j] * slope) * scale


@kernel
def _few_rows(
    rows: int,
    columns: int,
    depth: int,
    a: np.ndarray,
    row_step: int,
    depth_step: int,
    b: np.ndarray,
    b_stride: int,
    c: np.ndarray,
    c_stride: int,
) -> None:
    """C = A B, where A[i, k] is a[i * row_step + k * depth_step]. It skips A's zeros, four at a time."""
    width, stride = np.uint64(columns), np.uint64(b_stride)  # unsigned indices need no check for wrapping
    for i in range(rows):
        row, out = a[i * row_step :], c[i * c_stride :]
        for j in range(width):
            out[j] = 0
        for k in range(0, depth - 3, 4):
            x0, x1 = row[k * depth_step], row[(k + 1) * depth_step]
            x2, x3 = row[(k + 2) * depth_step], row[(k + 3) * depth_step]
            if (x0 != 0) | (x1 != 0) | (x2 != 0) | (x3 != 0):
                b0 = np.uint64(k) * stride
                b1, b2, b3 = b0 + stride, b0 + stride + stride, b0 + stride + stride + stride
                for j in range(width):
                    out[j] += x0 * b[b0 + j] + x1 * b[b1 + j] + x2 * b[b2 + j] + x3 * b[b3 + j]
        for k in range(depth - depth % 4, depth):
            x0, b0 = row[k * depth_step], np.uint64(k) * stride
            for j in range(width):
                out[j] += x0 * b[b0 + j]


@kernel
def forward(
    plan: np.ndarray, parameters: np.ndarray, inputs: np.ndarray, work: np.ndarray, outputs: np.ndarray
) -> None:
    rows, last = len(inputs), len(plan) - 1
    below, one = inputs.reshape(-1), int(ONE)
    for layer in range(last + 1):
        fan_in, fan_out = plan[layer, FAN_IN], plan[layer, FAN_OUT]
        weights = parameters[plan[layer, PARAMETERS] :]
        bias = weights[fan_in * fan_out :]
        values = outputs.reshape(-1) if layer == last else work[rows * plan[layer, WORK] :]
        stride = outputs.shape[1] if layer == last else fan_out
        if rows <= FEW_ROWS:
            _few_rows(rows, fan_out, fan_in, below, fan_in, one, weights, fan_out, values, stride)
        else:
            gemm(False, False, rows, fan_out, fan_in, below, fan_in, weights, fan_out, values, stride)
        # ReLU shares the bias's pass. Alone it would compile to a masked store, which is slow.
        is_relu = layer < last and not plan[layer, TANH]
        floor = ZERO if is_relu and not plan[layer, NORM] else np.float32(-np.inf)
        for i in range(rows):
            row = values[i * stride :]
            for j in range(fan_out):
                total = row[j] + bias[j]
                row[j] = floor if total < floor else total
            for j in range(fan_out, stride):  # the constants follow the last bias
                row[j] = bias[j]
        if plan[layer, NORM]:
            _normalize(values, bias[fan_out:], rows, fan_out, ZERO if is_relu else np.float32(-np.inf))
        if layer < last and plan[layer, TANH]:
            _tanh(values, rows * fan_out)
        below = values


@kernel
def _find_live(delta: np.ndarray, rows: int, width: int, totals: np.ndarray, live: np.ndarray) -> int:
    """List the units whose gradient is not zero throughout the batch, and count them."""
    for j in range(width):
        totals[j] = 0
    for i in range(rows):
        row = delta[i * width :]
        for j in range(width):
            totals[j] += abs(row[j])
    count = 0
    for j in range(width):
        live[count] = j
        count += totals[j] != 0
    return count


@kernel
def _gather(
    source: np.ndarray, target: np.ndarray, rows: int, width: int, live: np.ndarray, count: int
) -> None:
    """Move each row's live columns to its front. `target` may be `source`."""
    for i in range(rows):
        row, out = source[i * width :], target[i * width :]
        for j in range(count):
            out[j] = row[live[j]]


@kernel
def _scatter(
    values: np.ndarray, rows: int, width: int, live: np.ndarray, count: int, spare: np.ndarray
) -> None:
    """The reverse of `_gather`, in place, with zeros for the dead columns."""
    for i in range(rows):
        row = values[i * width :]
        for j in range(count):
            spare[j] = row[j]
        for j in range(width):
            row[j] = 0
        for j in range(count):
            row[live[j]] = spare[j]


@kernel
def take_rows(plan: np.ndarray, work: np.ndarray, rows: int, kept: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the workspace that `forward` would have left for these of its rows alone."""
    start = 0
    for layer in range(len(plan) - 1):
        for part in range(3 if plan[layer, NORM] else 1):
            width = 1 if part == 2 else plan[layer, FAN_OUT]
            for i in range(len(kept)):
                source, target = work[rows * start + kept[i] * width :], out[len(kept) * start + i * width :]
                for j in range(width):
                    target[j] = source[j]
            start += width


@kernel
def backward(
    plan: np.ndarray,
    parameters: np.ndarray,
    inputs: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
    live: np.ndarray,
    output_gradient: np.ndarray,
    gradient: np.ndarray,
    to_inputs: bool,
) -> None:
    """Fill `gradient`; or, `to_inputs`, work in it and leave the inputs' gradient first in `scratch`."""
    rows, stride = output_gradient.shape
    delta, last = output_gradient.reshape(-1), len(plan) - 1
    none, one = int(ZERO), int(ONE)  # as literals they would have `_few_rows` compiled again
    for layer in range(last, -1, -1):
        fan_in, fan_out, start = plan[layer, FAN_IN], plan[layer, FAN_OUT], plan[layer, PARAMETERS]
        bias, weights, slopes = start + fan_in * fan_out, parameters[start:], gradient[start:]
        below = work[rows * plan[layer - 1, WORK] :] if layer else inputs.reshape(-1)
        earlier, spare = scratch[layer % 2 * (len(scratch) // 3) :], scratch[2 * (len(scratch) // 3) :]
        if plan[layer, NORM]:
            values, gain = work[rows * plan[layer, WORK] :], bias + fan_out
            _normalize_backward(delta, values, parameters[gain:], gradient[gain:], rows, fan_out)
        spare[0] = 1
        _few_rows(one, stride, rows, spare, none, none, delta, stride, gradient[bias:], stride)

        # A ReLU unit that is off for the whole batch has no gradient, so the products can leave it out.
        units = fan_out
        if 0 < layer < last and not plan[layer, TANH] and rows * fan_in >= WORTH_SKIPPING and rows >= 32:
            count = _find_live(delta, rows, fan_out, spare, live)
            if 3 * count < 2 * fan_out:
                _gather(delta, delta, rows, fan_out, live, count)
                _gather(weights, slopes, fan_in, fan_out, live, count)
                units, weights = count, slopes
        if layer or to_inputs:
            gemm(False, True, rows, fan_in, units, delta, stride, weights, fan_out, earlier, fan_in)
        if to_inputs:
            pass
        elif fan_in <= FEW_ROWS:
            _few_rows(fan_in, units, rows, below, one, fan_in, delta, stride, slopes, fan_out)
        elif fan_out <= FEW_ROWS:  # as its transpose, which has few rows
            for j in range(fan_out):
                _few_rows(one, fan_in, rows, delta[j:], none, stride, below, fan_in, spare, fan_in)
                for k in range(fan_in):
                    slopes[k * fan_out + j] = spare[k]
        else:
            gemm(True, False, fan_in, units, rows, below, fan_in, delta, stride, slopes, fan_out)
        if units < fan_out and not to_inputs:
            _scatter(slopes, fan_in, fan_out, live, units, spare)

        if layer and plan[layer, TANH]:
            for i in range(rows * fan_in):
                earlier[i] *= ONE - below[i] * below[i]
        elif layer:
            for i in range(rows * fan_in):
                earlier[i] *= np.float32(below[i] > 0)
        delta, stride = earlier, fan_in


@kernel
def adam(
    parameters: np.ndarray,
    gradient: np.ndarray,
    moments: np.ndarray,
    steps: int,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    max_norm: float,
) -> float:
    """One clipped step, unless the gradient is not finite. Returns the gradient's norm."""
    squares = ZERO
    for i in range(len(gradient)):
        squares += gradient[i] * gradient[i]
    norm = np.sqrt(np.float64(squares))
    if not norm < np.inf:
        return norm
    clip = np.float32(min(1.0, max_norm / (norm + 1e-6)))
    correction = np.sqrt(1 - beta2 ** float(steps))
    rate, floor = np.float32(lr * correction / (1 - beta1 ** float(steps))), np.float32(epsilon * correction)
    mean_rate, square_rate = np.float32(1 - beta1), np.float32(1 - beta2)
    means, mean_squares = moments[0], moments[1]
    for i in range(len(gradient)):
        g = gradient[i] * clip
        mean = means[i] + mean_rate * (g - means[i])
        square = mean_squares[i] + square_rate * (g * g - mean_squares[i])
        means[i] = mean = ZERO if abs(mean) < TINY else mean
        mean_squares[i] = ZERO if square < TINY else square
        parameters[i] -= rate * mean / (np.sqrt(square) + floor)
    return norm
