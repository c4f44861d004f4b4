"""One frame's Itakura-Saito NMF: the predicted noise and the residual dictionary against a speech dictionary."""

from functools import cache
from pathlib import Path

import numpy as np
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel
from selfnoise_common.model_file import ModelFile

from egonoise_node.stft import BINS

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
def _factorise(power: Floats, atoms: Floats, noise_atoms: int, activations: Floats, speech: Floats) -> None:
    """Update `activations`, and fill `speech` with Ŷ_S. Rows 0 and 1 of `atoms` are the prediction, and row 2
    receives Ŷ_P + Ŷ_R."""
    noise, pull, push = atoms[2], np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for f in range(BINS):
        push[f] = np.float32(1) / (atoms[0, f] + atoms[1, f] + np.float32(0.3) * power[f])
    activations[0] = activations[1] = 1
    for k in range(3, len(atoms)):
        # An atom that was silent restarts from a level at which it just begins to matter.
        reach = np.float32(0)
        for f in range(BINS):
            reach += atoms[k, f] * push[f]
        activations[k] = min(max(activations[k], 2 / reach), 2000 / reach)
    for iteration in range(_ITERATIONS + 1):
        for f in range(BINS):
            noise[f], speech[f] = activations[0] * atoms[0, f] + activations[1] * atoms[1, f], 0
        for k in range(3, len(atoms)):
            target, activation = noise if k < noise_atoms else speech, activations[k]
            for f in range(BINS):
                target[f] += activation * atoms[k, f]
        if iteration == _ITERATIONS:
            break
        for f in range(BINS):
            push[f] = np.float32(1) / (noise[f] + speech[f])
            pull[f] = power[f] * push[f] * push[f]
        for k in range(len(atoms)):
            up = down = np.float32(0)
            for f in range(BINS):
                up += atoms[k, f] * pull[f]
                down += atoms[k, f] * push[f]
            h = activations[k]
            if k != 2:
                activations[k] = h * ((h * up + _TIE) / (h * down + _TIE * h) if k < 2 else up / (down + _SPARSITY / h))


class FrameFactorisation:
    """Ŷ = Ŷ_P + D_R h_R + D_S h_S for consecutive frames, each started from the last one's activations.

    The caller writes the predicted lines and broadband noise into `prediction` (2, BINS). After `fit`,
    `estimates` (3, BINS) holds those and the fitted noise, and `speech` (BINS,) the fitted speech.
    """

    def __init__(self, residual_dictionary: Floats) -> None:
        rows = np.concatenate([np.zeros((3, BINS), np.float32), residual_dictionary, _speech_dictionary()])
        self._atoms = rows + np.float32(1e-12)
        self._noise_atoms = 3 + len(residual_dictionary)
        self._activations = np.zeros(len(rows), np.float32)
        self.prediction, self.estimates, self.speech = self._atoms[:2], self._atoms[:3], np.zeros(BINS, np.float32)

    def fit(self, power: Floats) -> None:
        _factorise(power, self._atoms, self._noise_atoms, self._activations, self.speech)
