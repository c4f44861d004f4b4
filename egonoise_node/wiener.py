"""The filter without the network: Eq. 9 of the paper, with the speech's power estimated from frame to frame."""

import numpy as np

from egonoise_node import stft
from selfnoise_common.arrays import Floats, Spectra

_MEMORY = 0.9  # of the decision-directed rule (Ephraim and Malah 1984)


class WienerFilter:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._speech: Floats = np.zeros(stft.BINS, np.float32)

    def step(self, spectrum: Spectra, noises: Floats, filtered: Spectra, gains: Floats) -> None:
        """Fill `filtered` and `gains` (BINS,) from a spectrum and the noise model's three rows."""
        power, noise = stft.power(spectrum[: stft.BINS]), noises[2]
        speech = _MEMORY * self._speech + (1 - _MEMORY) * np.maximum(power - noise, 0) + 1e-30
        gains[:] = speech / (speech + noise)
        filtered[:] = gains * spectrum[: stft.BINS]
        self._speech = gains**2 * power
