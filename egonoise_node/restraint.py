"""How much of the filter's work is used: no more than the attenuation limit allows, and none when the robot is quiet.

Once the noise is far below the speech, a filter's own mistakes are larger than what it removes.
"""

import numpy as np

from egonoise_node import stft
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.jit import kernel

# The filter fades in as what it removes rises from the first of these to the second, in dB against its input.
_QUIET, _AUDIBLE = -21.0, -14.0
_SLOW, _FAST = 200, 25  # frames
_FAST_WEIGHT = 0.07  # lets a motor that starts up switch the filter on at once, but not a misjudged syllable
_SETTLING = 100  # frames in which that weight grows, since the network misjudges the first syllables most
_MARGIN = 2.0  # over the predicted noise. What goes beyond that is a mistake, or came with the speech.
_TOP_BINS = (352, 480)  # 5.5 to 7.5 kHz, whose gain is also that of everything above 8 kHz


def new_memory() -> Floats:
    """A count of frames, the input's mean power, and a slow and a fast mean of the power removed."""
    return np.zeros(4)


@kernel
def restrain(
    spectrum: Spectra, filtered: Spectra, gains: Floats, predicted: float, floor: float, memory: Floats
) -> float:
    """Move `spectrum` (`BINS` or more) towards `filtered` (BINS,), and return the share of the way that it went.

    `predicted` is the sum of the robot's noise powers according to the noise model, or 0 if there is none.
    """
    heard = removed = top_gain = np.float32(0)
    for k in range(stft.BINS):
        difference = spectrum[k] - filtered[k]
        heard += spectrum[k].real ** 2 + spectrum[k].imag ** 2
        removed += difference.real**2 + difference.imag**2
    memory[0] = min(memory[0] + 1, _SLOW)
    memory[1] += (heard - memory[1]) / memory[0]
    memory[2] += (removed - memory[2]) / memory[0]
    memory[3] += (removed - memory[3]) / _FAST
    steady = min(memory[2], _MARGIN * predicted) if predicted else memory[2]
    sudden = _FAST_WEIGHT * memory[3] * min(memory[0] / _SETTLING, 1.0) ** 2
    ratio = 10 * np.log10((max(steady, sudden) + 1e-30) / (memory[1] + 1e-30))
    share = np.float32((1 - floor) * min(max((ratio - _QUIET) / (_AUDIBLE - _QUIET), 0.0), 1.0))

    for k in range(stft.BINS):
        spectrum[k] += (filtered[k] - spectrum[k]) * share
    for k in range(*_TOP_BINS):
        top_gain += gains[k] / np.float32(_TOP_BINS[1] - _TOP_BINS[0])
    for k in range(stft.BINS, len(spectrum)):
        spectrum[k] *= np.float32(1) + (top_gain - np.float32(1)) * share
    return float(share)
