"""One frame's Itakura-Saito NMF: the predicted noise and the residual dictionary against a speech dictionary."""

from functools import cache
from pathlib import Path

import numpy as np

from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel
from selfnoise_common.model_file import ModelFile

SPEECH_DICTIONARY = Path(__file__).parent.parent / "models" / "speech_dictionary.safetensors"
SPEECH_KIND = "speech dictionary"
_ITERATIONS = 3
_TIE = 40.0  # how many bins' worth of evidence the predicted levels count for
_SPARSITY = 1.0  # likewise, the prior that a free atom is silent


@cache
def _speech_dictionary() -> Floats:
    atoms = ModelFile.load(SPEECH_DICTIONARY, SPEECH_KIND).tensors.get("atoms", np.zeros(0))
    if atoms.shape[1:] != (BINS,):
        raise ModelError(f"{SPEECH_DICTIONARY} is damaged: reinstall selfnoise")
    return atoms.astype(np.float32)


@kernel
def _factorise(power: Floats, atoms: Floats, noise_atoms: int, activations: Floats, parts: Floats) -> None:
    """Update `activations`, and fill `parts` (2, BINS) with Ŷ_P + Ŷ_R and Ŷ_S. Atoms 0 and 1 are the prediction.

    The first pass only starts the activations. Each atom joins the next Ŷ as soon as its activation is known, while it
    is still in the cache.
    """
    pull, push = np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for f in range(BINS):
        parts[0, f], parts[1, f] = atoms[0, f] + atoms[1, f], np.float32(0.3) * power[f]
    for iteration in range(_ITERATIONS + 1):
        for f in range(BINS):
            # Sound at a low rate has no upper bins, which is no evidence against any atom.
            push[f] = np.float32(power[f] > 0) / (parts[0, f] + parts[1, f])
            pull[f] = power[f] * push[f] * push[f]
            parts[0, f] = parts[1, f] = 0
        for k in range(len(atoms)):
            up = down = np.float32(1e-20)
            for f in range(BINS):
                up += atoms[k, f] * pull[f]
                down += atoms[k, f] * push[f]
            h = activations[k]
            if iteration == 0:
                # An atom that was silent restarts from a level at which it just begins to matter.
                activations[k] = 1 if k < 2 else min(max(h, 2 / down), 2000 / down)
            else:
                activations[k] = (h * up + _TIE) / (down + _TIE) if k < 2 else h * (h * up) / (h * down + _SPARSITY)
            part, activation = int(k >= noise_atoms), activations[k]
            for f in range(BINS):
                parts[part, f] += activation * atoms[k, f]


class FrameFactorisation:
    """Ŷ = Ŷ_P + D_R h_R + D_S h_S for consecutive frames, each started from the last one's activations.

    The caller writes the predicted lines and broadband noise into `prediction` (2, BINS). `fit` then fills `noise` and
    `speech` (BINS,).
    """

    def __init__(self, residual_dictionary: Floats) -> None:
        rows = np.concatenate([np.zeros((2, BINS), np.float32), residual_dictionary, _speech_dictionary()])
        self._atoms = rows + np.float32(1e-12)
        self._noise_atoms = 2 + len(residual_dictionary)
        self._activations, self._parts = np.zeros(len(rows), np.float32), np.zeros((2, BINS), np.float32)
        self.prediction, (self.noise, self.speech) = self._atoms[:2], self._parts

    def fit(self, power: Floats) -> None:
        _factorise(power, self._atoms, self._noise_atoms, self._activations, self._parts)
