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
from egonoise_node.network_layers import Packed, dense, pack, per_cell, remember, softmax
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel

ARCHITECTURE = "comb-lstm-1"
WIDTH, EVIDENCE, UNITS, PITCHES, CONTEXT, OUTPUTS = 16, 3, 192, 128, 4, 4
SINGLE_BANDS, BAND_CELLS = 96, 4
BANDS = SINGLE_BANDS + (CELLS - SINGLE_BANDS) // BAND_CELLS
BAND_OF_CELL = np.minimum(np.arange(CELLS), SINGLE_BANDS + (np.arange(CELLS) - SINGLE_BANDS).clip(0) // BAND_CELLS)
_SHARE_OF_BAND = (1 / np.bincount(BAND_OF_CELL)[BAND_OF_CELL]).astype(np.float32)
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
def _forward(
    small: tuple[Floats, ...], large: tuple[Packed, ...], inputs: Floats, state: Floats, outputs: Floats
) -> None:
    """From features (FEATURES, CELLS) to (OUTPUTS, CELLS). `state` holds the LSTM's input, output and memory."""
    encode, evidence, local, refine, decide = small
    gather, memory, mix, scatter, to_pitches, from_pitches = large
    scratch = np.empty((3, WIDTH + CONTEXT + 1, CELLS), np.float32)
    cells, first, second = scratch[0], scratch[1], scratch[2]
    vectors = np.zeros((5, 4 * UNITS), np.float32)
    bands, gates, mixed = vectors[0, : EVIDENCE * BANDS + PITCHES], vectors[1], vectors[2, :UNITS]
    context, salience = vectors[3, : CONTEXT * BANDS + PITCHES], vectors[4, :PITCHES]

    per_cell(encode, inputs, cells, 0.0)
    per_cell(evidence, cells, first, -np.inf)
    for channel in range(EVIDENCE):
        for c in range(CELLS):
            bands[channel * BANDS + BAND_OF_CELL[c]] += first[channel, c] * _SHARE_OF_BAND[c]
    for c in range(FINE_CELLS):
        first[EVIDENCE, c] += np.float32(0.5) * inputs[3, c]
    dense(to_pitches, first[EVIDENCE, :FINE_CELLS], salience, -np.inf)
    softmax(salience, bands[EVIDENCE * BANDS :], float(PITCH_WEIGHT))

    dense(gather, bands, state[:UNITS], 0.0)
    dense(memory, state[: 2 * UNITS], gates, -np.inf)
    remember(gates, state[UNITS : 2 * UNITS], state[2 * UNITS :])
    dense(mix, state[: 2 * UNITS], mixed, 0.0)
    dense(scatter, mixed, context, -np.inf)

    for p in range(PITCHES):
        salience[p] += context[CONTEXT * BANDS + p]
    softmax(salience, salience, 1.0)
    dense(from_pitches, salience, cells[WIDTH + CONTEXT, :FINE_CELLS], -np.inf)
    for c in range(FINE_CELLS, CELLS):
        cells[WIDTH + CONTEXT, c] = 0
    for channel in range(CONTEXT):
        for c in range(CELLS):
            cells[WIDTH + channel, c] = context[channel * BANDS + BAND_OF_CELL[c]]
    per_cell(local, cells, first, 0.0)
    per_cell(refine, first, second, 0.0)
    per_cell(decide, second, outputs, -np.inf)


@kernel
def _take(spectrum: Spectra, noises: Floats, spectra: Spectra, cells: Floats) -> None:
    for k in range(stft.BINS):
        spectra[0, k], spectra[1, k] = spectra[1, k], spectrum[k]
    for row in range(3):
        features.pool(noises[row], cells[0, row])


@kernel
def _apply(outputs: Floats, spectra: Spectra, filtered: Spectra, gains: Floats) -> None:
    for c in range(CELLS):
        outputs[0, c] = np.float32(1) / (np.float32(1) + np.exp(-outputs[0, c]))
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
        self._small = tuple(weights.layers[name] for name in ("encode", "evidence", "local", "refine", "decide"))
        large = [weights.layers[name] for name in ("gather", "memory", "mix", "scatter")]
        combs = [np.pad(comb, ((0, 0), (0, 1))) for comb in (TO_PITCHES, FROM_PITCHES)]
        self._large = tuple(map(pack, large + combs))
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
        _forward(self._small, self._large, inputs, self._state, self._outputs)
        _apply(self._outputs, self._spectra, filtered, gains)
