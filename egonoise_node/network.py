"""The small causal network that turns the mixture and the noise model's estimates into the filter.

One frame goes through these steps (`training.torch_network` is the same in torch):

1. Each cell's features are encoded, with the same weights for all cells, and reduced to a few channels of evidence.
2. Combs test the last channel for each pitch that a voice can have.
3. An LSTM hears the evidence in bands, with the pitches, and gives each band some context.
4. The likeliest pitches' combs join that context, and two more layers per cell give the filter.

Up to 2 kHz the filter is complex and also takes the frame before, so it can subtract a steady line.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from egonoise_node import features, stft
from egonoise_node.features import BIN_TURNS, CELL_OF_BIN, CELLS, FEATURES, FINE_CELLS
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel

ARCHITECTURE = "comb-lstm-1"
WIDTH, EVIDENCE, UNITS, PITCHES, CONTEXT, OUTPUTS = 16, 3, 192, 128, 4, 4
SINGLE_BANDS, BAND_CELLS = 96, 4
BANDS = SINGLE_BANDS + (CELLS - SINGLE_BANDS) // BAND_CELLS
BAND_OF_CELL = np.minimum(np.arange(CELLS), SINGLE_BANDS + (np.arange(CELLS) - SINGLE_BANDS).clip(0) // BAND_CELLS)
PITCH_WEIGHT = 8  # brings probabilities to the size of the other inputs

# Outputs and inputs of each layer. A layer's tensor has one more column, for its bias.
LAYERS = {
    "encode": (WIDTH, FEATURES),
    "evidence": (EVIDENCE + 1, WIDTH),
    "gather": (UNITS, EVIDENCE * BANDS + PITCHES),
    "memory": (4 * UNITS, 2 * UNITS),
    "mix": (UNITS, 2 * UNITS),
    "scatter": (CONTEXT * BANDS + PITCHES, UNITS),
    "local": (WIDTH, WIDTH + CONTEXT + 1),
    "refine": (WIDTH, WIDTH),
    "decide": (OUTPUTS, WIDTH),
}


def _combs() -> tuple[Floats, Floats]:
    pitches, frequencies = np.geomspace(65, 440, PITCHES)[:, None], np.arange(FINE_CELLS) * stft.BIN_WIDTH
    combs = np.cos(2 * np.pi * frequencies / pitches) * (frequencies > 0.6 * pitches)
    return (0.3 * combs / (1 + frequencies / 600)).astype(np.float32), (2 * combs.T).astype(np.float32, order="C")


# (PITCHES, FINE_CELLS) from cells to pitches, favouring low harmonics, and (FINE_CELLS, PITCHES) back again.
TO_PITCHES, FROM_PITCHES = _combs()


@dataclass(frozen=True)
class NetworkWeights:
    layers: dict[str, Floats]  # as in `LAYERS`

    def to_tensors(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        return {"architecture": ARCHITECTURE}, {name: layer.astype(np.float16) for name, layer in self.layers.items()}

    @classmethod
    def from_tensors(cls, description: dict[str, Any], tensors: dict[str, Any]) -> "NetworkWeights":
        if description.get("architecture") != ARCHITECTURE:
            raise ModelError(f"its network is a {description.get('architecture')!r}, not a {ARCHITECTURE!r}")
        for name, (outputs, inputs) in LAYERS.items():
            layer = tensors.get(name)
            if layer is None or layer.shape != (outputs, inputs + 1) or layer.dtype.kind != "f":
                raise ModelError(f"its network needs a layer {name!r} of {outputs} × {inputs + 1} floats")
            if not np.abs(layer).max() < 1e3:
                raise ModelError(f"its network's layer {name!r} has absurd weights")
        return cls({name: tensors[name].astype(np.float32) for name in LAYERS})


@kernel
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    """out = matrix · vector. Four rows at a time share their loads; every matrix here has a multiple of four."""
    for i in range(0, len(out), 4):
        a = b = c = d = np.float32(0)
        for j in range(len(vector)):
            a += matrix[i, j] * vector[j]
            b += matrix[i + 1, j] * vector[j]
            c += matrix[i + 2, j] * vector[j]
            d += matrix[i + 3, j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d


@kernel
def _dense(layer: Floats, vector: Floats, out: Floats, least: float) -> None:
    """A layer with its bias. `least` is 0 for a ReLU, and −∞ for none."""
    _multiply(layer, vector, out)
    for i in range(len(out)):
        out[i] = max(out[i] + layer[i, len(vector)], least)


@kernel
def _per_cell(layer: Floats, values: Floats, out: Floats, least: float) -> None:
    """`_dense` on each column of (inputs, CELLS)."""
    inputs = layer.shape[1] - 1
    for i in range(len(layer)):
        row, bias = out[i], layer[i, inputs]
        for c in range(CELLS):
            row[c] = bias
        for j in range(0, inputs - 3, 4):
            w0, w1, w2, w3 = layer[i, j], layer[i, j + 1], layer[i, j + 2], layer[i, j + 3]
            for c in range(CELLS):
                row[c] += w0 * values[j, c] + w1 * values[j + 1, c] + w2 * values[j + 2, c] + w3 * values[j + 3, c]
        for j in range(inputs // 4 * 4, inputs):
            weight = layer[i, j]
            for c in range(CELLS):
                row[c] += weight * values[j, c]
        for c in range(CELLS):
            row[c] = max(row[c], np.float32(least))


@kernel
def _sigmoid(x: float) -> float:
    return np.float32(1) / (np.float32(1) + np.exp(-x))  # type: ignore[no-any-return]


@kernel
def _softmax(logits: Floats, out: Floats, total: float) -> None:
    top, found = logits[0], np.float32(0)
    for logit in logits:
        top = max(top, logit)
    for i in range(len(logits)):
        out[i] = np.exp(max(logits[i] - top, np.float32(-30)))  # the limit keeps slow subnormal numbers out
        found += out[i]
    for i in range(len(logits)):
        out[i] *= total / found


@kernel
def _remember(gates: Floats, hidden: Floats, memory: Floats) -> None:
    """The LSTM's update, from its gates in torch's order."""
    one, two = np.float32(1), np.float32(2)
    for i in range(UNITS):
        fresh = two * _sigmoid(two * gates[2 * UNITS + i]) - one
        memory[i] = _sigmoid(gates[UNITS + i]) * memory[i] + _sigmoid(gates[i]) * fresh
        hidden[i] = _sigmoid(gates[3 * UNITS + i]) * (two * _sigmoid(two * memory[i]) - one)


@kernel
def _forward(layers: tuple[Floats, ...], inputs: Floats, state: Floats, outputs: Floats) -> None:
    """From features (FEATURES, CELLS) to (OUTPUTS, CELLS). `state` (3 · UNITS,) is the LSTM's input, output and memory."""
    encode, evidence, gather, memory, mix, scatter, local, refine, decide, to_pitches, from_pitches = layers
    cells, first, second = np.empty((3, WIDTH + CONTEXT + 1, CELLS), np.float32)
    vectors = np.zeros((5, 4 * UNITS), np.float32)
    bands, gates, mixed = vectors[0, : EVIDENCE * BANDS + PITCHES], vectors[1], vectors[2, :UNITS]
    context, salience = vectors[3, : CONTEXT * BANDS + PITCHES], vectors[4, :PITCHES]

    _per_cell(encode, inputs, cells, 0.0)
    _per_cell(evidence, cells, first, -np.inf)
    for channel in range(EVIDENCE):
        for c in range(CELLS):
            bands[channel * BANDS + BAND_OF_CELL[c]] += first[channel, c] / (1 if c < SINGLE_BANDS else BAND_CELLS)
    for c in range(FINE_CELLS):
        first[EVIDENCE, c] += np.float32(0.5) * inputs[3, c]
    _multiply(to_pitches, first[EVIDENCE, :FINE_CELLS], salience)
    _softmax(salience, bands[EVIDENCE * BANDS :], float(PITCH_WEIGHT))

    _dense(gather, bands, state[:UNITS], 0.0)
    _dense(memory, state[: 2 * UNITS], gates, -np.inf)
    _remember(gates, state[UNITS : 2 * UNITS], state[2 * UNITS :])
    _dense(mix, state[: 2 * UNITS], mixed, 0.0)
    _dense(scatter, mixed, context, -np.inf)

    for p in range(PITCHES):
        salience[p] += context[CONTEXT * BANDS + p]
    _softmax(salience, salience, 1.0)
    _multiply(from_pitches, salience, cells[WIDTH + CONTEXT, :FINE_CELLS])
    for c in range(FINE_CELLS, CELLS):
        cells[WIDTH + CONTEXT, c] = 0
    for channel in range(CONTEXT):
        for c in range(CELLS):
            cells[WIDTH + channel, c] = context[channel * BANDS + BAND_OF_CELL[c]]
    _per_cell(local, cells, first, 0.0)
    _per_cell(refine, first, second, 0.0)
    _per_cell(decide, second, outputs, -np.inf)


@kernel
def _take(spectrum: Spectra, noises: Floats, spectra: Spectra, cells: Floats) -> None:
    for k in range(stft.BINS):
        spectra[0, k], spectra[1, k] = spectra[1, k], spectrum[k]
    for row in range(3):
        features.pool(noises[row], cells[0, row])


@kernel
def _apply(outputs: Floats, spectra: Spectra, filtered: Spectra, gains: Floats) -> None:
    for c in range(CELLS):
        outputs[0, c] = _sigmoid(outputs[0, c])
    for k in range(stft.BINS):
        gains[k] = outputs[0, CELL_OF_BIN[k]]
        filtered[k] = gains[k] * spectra[1, k]
    for k in range(FINE_CELLS):
        # The complex terms vanish where the gain is sure, so clean speech and silence stay as they are.
        earlier = complex(outputs[2, k], outputs[3, k]) * BIN_TURNS[k] * spectra[0, k]
        filtered[k] += gains[k] * (1 - gains[k]) * (1j * outputs[1, k] * spectra[1, k] + earlier)


class NetworkFilter:
    """The network with its state, a frame at a time."""

    def __init__(self, weights: NetworkWeights) -> None:
        self._layers = (*(weights.layers[name] for name in LAYERS), TO_PITCHES, FROM_PITCHES)
        self._noises = np.zeros((1, 3, CELLS), np.float32)
        self._outputs = np.zeros((OUTPUTS, CELLS), np.float32)
        self.reset()

    def reset(self) -> None:
        self._spectra = np.zeros((2, stft.BINS), np.complex64)
        self._memory = features.new_memory()
        self._state = np.zeros(3 * UNITS, np.float32)

    def step(self, spectrum: Spectra, noises: Floats, filtered: Spectra, gains: Floats) -> None:
        """Fill `filtered` and its real `gains` (BINS,) from a spectrum and the noise model's three rows."""
        _take(spectrum, noises, self._spectra, self._noises)
        inputs = features.describe(self._spectra, self._noises, self._memory).reshape(FEATURES, CELLS)
        _forward(self._layers, inputs, self._state, self._outputs)
        _apply(self._outputs, self._spectra, filtered, gains)
