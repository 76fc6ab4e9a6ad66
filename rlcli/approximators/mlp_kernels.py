"""The compiled MLP's arithmetic: forward, backward and Adam.

A layer's parameters are its weights [fan_in, fan_out], its bias, then LayerNorm's gain and bias. The
workspace holds, layer by layer, the activations, then LayerNorm's normalised values and scales.
"""

from itertools import pairwise

import numpy as np

from rlcli.approximators.blas import gemm
from rlcli.compiling import kernel

FAN_IN, FAN_OUT, PARAMETERS, WORK, TANH, NORM = range(6)  # the columns of a plan, which has a row per layer
ZERO, ONE = np.float32(0), np.float32(1)
TANH_FLAT = np.float32(7.9)
P1, P2, P3 = np.array([0.129389828, 0.00296515078, 1.15779726e-05], np.float32)
Q1, Q2, Q3, Q4 = np.array([0.462722445, 0.0238738023, 0.000240646343, 2.50650082e-07], np.float32)
LAYER_NORM_EPSILON = np.float32(1e-5)  # as in torch
FEW_ROWS = 3  # up to here, a plain loop beats the cost of calling BLAS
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
    return rows * max(int(plan[-1, WORK]), 2 * int(plan[:, FAN_OUT].max()))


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
def _normalize(values: np.ndarray, parameters: np.ndarray, rows: int, width: int) -> None:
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
            row[j] = normalized[j] * gain[j] + bias[j]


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
def forward(
    plan: np.ndarray, parameters: np.ndarray, inputs: np.ndarray, work: np.ndarray, outputs: np.ndarray
) -> None:
    rows, last = len(inputs), len(plan) - 1
    below = inputs.reshape(-1)
    for layer in range(last + 1):
        fan_in, fan_out = plan[layer, FAN_IN], plan[layer, FAN_OUT]
        weights = parameters[plan[layer, PARAMETERS] :]
        bias = weights[fan_in * fan_out :]
        values = outputs.reshape(-1) if layer == last else work[rows * plan[layer, WORK] :]
        stride = outputs.shape[1] if layer == last else fan_out  # constants follow the last bias
        for i in range(rows):
            row = values[i * stride :]
            for j in range(stride):
                row[j] = bias[j]
            if rows <= FEW_ROWS:
                for k in range(fan_in):
                    x = below[i * fan_in + k]
                    if x != 0:
                        weight = weights[k * fan_out :]
                        for j in range(fan_out):
                            row[j] += x * weight[j]
        if rows > FEW_ROWS:
            gemm(False, False, rows, fan_out, fan_in, below, fan_in, weights, fan_out, ONE, values, stride)
        if layer == last:
            break
        if plan[layer, NORM]:
            _normalize(values, bias[fan_out:], rows, fan_out)
        if plan[layer, TANH]:
            _tanh(values, rows * fan_out)
        else:
            for i in range(rows * fan_out):
                values[i] = ZERO if values[i] < 0 else values[i]
        below = values


@kernel
def backward(
    plan: np.ndarray,
    parameters: np.ndarray,
    inputs: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
    output_gradient: np.ndarray,
    gradient: np.ndarray,
) -> None:
    rows, stride = output_gradient.shape
    delta = output_gradient.reshape(-1)
    for layer in range(len(plan) - 1, -1, -1):
        fan_in, fan_out, start = plan[layer, FAN_IN], plan[layer, FAN_OUT], plan[layer, PARAMETERS]
        bias = start + fan_in * fan_out
        if plan[layer, NORM]:
            values, gain = work[rows * plan[layer, WORK] :], bias + fan_out
            _normalize_backward(delta, values, parameters[gain:], gradient[gain:], rows, fan_out)
        bias_gradient = gradient[bias:]
        for j in range(stride):
            bias_gradient[j] = 0
        for i in range(rows):
            row = delta[i * stride :]
            for j in range(stride):
                bias_gradient[j] += row[j]
        below = work[rows * plan[layer - 1, WORK] :] if layer else inputs.reshape(-1)
        gemm(
            True, False, fan_in, fan_out, rows, below, fan_in, delta, stride, ZERO, gradient[start:], fan_out
        )
        if layer == 0:
            break
        earlier = scratch[layer % 2 * (len(scratch) // 2) :]
        gemm(
            False,
            True,
            rows,
            fan_in,
            fan_out,
            delta,
            stride,
            parameters[start:],
            fan_out,
            ZERO,
            earlier,
            fan_in,
        )
        if plan[layer, TANH]:
            for i in range(rows * fan_in):
                earlier[i] *= ONE - below[i] * below[i]
        else:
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
