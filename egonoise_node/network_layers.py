"""The kinds of layer that `network` is made of, as kernels. A layer's matrix has its bias in the last column."""

from typing import TypeAlias

import numpy as np

from egonoise_node.features import CELLS
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.jit import kernel

# Weights (outputs, inputs) as int16, and (2, outputs) with each row's scale and bias.
Packed: TypeAlias = tuple[Integers, Floats]


def pack(layer: Floats) -> Packed:
    """A large layer's time goes on fetching its weights, so they are kept in half the bytes."""
    scales = np.abs(layer[:, :-1]).max(axis=1) / 32767 + 1e-20
    weights = np.rint(layer[:, :-1] / scales[:, None]).astype(np.int16, order="C")
    return weights, np.array([scales, layer[:, -1]], np.float32)


@kernel
def dense(layer: Packed, vector: Floats, out: Floats, least: float) -> None:
    """`least` is 0 for a ReLU, and −∞ for none. Rows go four at a time to share their loads, so they come in fours."""
    weights, terms = layer
    for block in range(len(out) // 4):
        i = 4 * block
        a = b = c = d = np.float32(0)
        for j in range(len(vector)):
            a += np.float32(weights[i, j]) * vector[j]
            b += np.float32(weights[i + 1, j]) * vector[j]
            c += np.float32(weights[i + 2, j]) * vector[j]
            d += np.float32(weights[i + 3, j]) * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
    for i in range(len(out)):
        out[i] = max(out[i] * terms[0, i] + terms[1, i], np.float32(least))


@kernel
def per_cell(layer: Floats, values: Floats, out: Floats, least: float) -> None:
    """A layer of 16 inputs or more, on each column of (inputs, CELLS)."""
    inputs = layer.shape[1] - 1
    for i in range(len(layer)):
        for c in range(CELLS):
            total = layer[i, inputs]
            for j in range(16):  # a fixed count unrolls, which lets the loop over cells vectorise
                total += layer[i, j] * values[j, c]
            out[i, c] = total
        for j in range(16, inputs):
            weight = layer[i, j]
            for c in range(CELLS):
                out[i, c] += weight * values[j, c]
        for c in range(CELLS):
            out[i, c] = max(out[i, c], np.float32(least))


@kernel
def softmax(logits: Floats, out: Floats, total: float) -> None:
    """Shares that add up to `total`."""
    top, found = logits[0], np.float32(0)
    for logit in logits:
        top = max(top, logit)
    for i in range(len(logits)):
        out[i] = np.exp(max(logits[i] - top, np.float32(-30)))  # the limit keeps slow subnormal numbers out
        found += out[i]
    for i in range(len(logits)):
        out[i] *= total / found


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction for tanh(x / 2), and the doubling rule. Good to 1e-6, and it vectorises."""
    half = min(max(x * np.float32(0.5), np.float32(-4.5)), np.float32(4.5))
    square = half * half
    above = np.float32(135135) + square * (np.float32(17325) + square * (np.float32(378) + square))
    below = np.float32(135135) + square * (np.float32(62370) + square * (np.float32(3150) + square * np.float32(28)))
    above *= half
    return np.float32(2) * above * below / (above * above + below * below)


@kernel
def remember(gates: Floats, hidden: Floats, memory: Floats) -> None:
    """An LSTM's update, from its gates in torch's order: input, forget, candidate, output."""
    units, half = len(hidden), np.float32(0.5)
    admit, keep, fresh, show = gates[:units], gates[units:], gates[2 * units :], gates[3 * units :]
    for i in range(units):
        kept = (half + half * _tanh(half * keep[i])) * memory[i]
        memory[i] = kept + (half + half * _tanh(half * admit[i])) * _tanh(fresh[i])
    for i in range(units):
        hidden[i] = (half + half * _tanh(half * show[i])) * _tanh(memory[i])
