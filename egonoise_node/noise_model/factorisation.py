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
def _factorise(power: Floats, atoms: Floats, noise_atoms: int, activations: Floats, speech: Floats) -> None:
    """Update `activations` and fill `speech` with Ŷ_S. Rows 0 and 1 of `atoms` are the prediction; row 2 gets the noise.

    The first pass only starts the activations. Each atom joins the next Ŷ as soon as its activation is known, while it
    is still in the cache.
    """
    noise, pull, push = atoms[2], np.empty(BINS, np.float32), np.empty(BINS, np.float32)
    for f in range(BINS):
        noise[f], speech[f] = atoms[0, f] + atoms[1, f], np.float32(0.3) * power[f]
    for iteration in range(_ITERATIONS + 1):
        for f in range(BINS):
            # Sound at a low rate has no upper bins, which is no evidence against any atom.
            push[f] = np.float32(power[f] > 0) / (noise[f] + speech[f])
            pull[f] = power[f] * push[f] * push[f]
            noise[f] = speech[f] = 0
        for k in range(len(atoms)):
            if k == 2:
                continue
            up = down = np.float32(1e-20)
            for f in range(BINS):
                up += atoms[k, f] * pull[f]
                down += atoms[k, f] * push[f]
            h = activations[k]
            if iteration == 0:
                # An atom that was silent restarts from a level at which it just begins to matter.
                activations[k] = 1 if k < 2 else min(max(h, 2 / down), 2000 / down)
            else:
                activations[k] = (h * up + _TIE) / (down + _TIE) if k < 2 else h * up / (down + _SPARSITY / h)
            target, activation = noise if k < noise_atoms else speech, activations[k]
            for f in range(BINS):
                target[f] += activation * atoms[k, f]


class FrameFactorisation:
    """Ŷ = Ŷ_P + D_R h_R + D_S h_S for consecutive frames, each started from the last one's activations.

    The caller writes the predicted lines and broadband noise into the first two rows of `estimates` (3, BINS). After
    `fit`, the third holds the fitted noise, and `speech` (BINS,) the fitted speech.
    """

    def __init__(self, residual_dictionary: Floats) -> None:
        rows = np.concatenate([np.zeros((3, BINS), np.float32), residual_dictionary, _speech_dictionary()])
        self._atoms = rows + np.float32(1e-12)
        self._noise_atoms = 3 + len(residual_dictionary)
        self._activations = np.zeros(len(rows), np.float32)
        self.estimates, self.speech = self._atoms[:3], np.zeros(BINS, np.float32)

    def fit(self, power: Floats) -> None:
        _factorise(power, self._atoms, self._noise_atoms, self._activations, self.speech)
