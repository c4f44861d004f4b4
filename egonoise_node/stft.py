"""The frames on which the default method works.

A frame is long, to tell neighbouring harmonics apart, but only its last `OVERLAP` samples are turned back into
sound, so the delay is that of a short frame (the asymmetric windows of Mauler and Martin, EUSIPCO 2007).
Frame t covers the `FRAME` samples before sample (t + 1) · `HOP`, with zeros before the sound starts.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from selfnoise_common.arrays import Floats, Spectra

RATE = 16000  # Hz
FRAME = 1024
HOP = 256
OVERLAP = 2 * HOP
BINS = FRAME // 2 + 1
BIN_WIDTH = RATE / FRAME  # Hz


def windows(hop: int) -> tuple[Floats, Floats]:
    """The analysis (4 · hop,) and synthesis (2 · hop,) windows, scaled so that a sound's spectrum is that at `RATE`."""
    rise = np.sin(np.pi / 2 * (np.arange(3 * hop) + 0.5) / (3 * hop))
    root_hann = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    analysis = np.concatenate([rise, root_hann[hop:]])
    analysis *= np.sqrt(HOP / hop) / np.linalg.norm(analysis)
    return analysis.astype(np.float32), (root_hann**2 / analysis[-2 * hop :]).astype(np.float32)


# The first has unit energy: white noise of variance σ² has the power σ² in every bin.
ANALYSIS_WINDOW, SYNTHESIS_WINDOW = windows(HOP)

# How long before a frame's end its energy is centred, in s: the time whose motor speeds describe the frame.
CENTRE_LAG = float(ANALYSIS_WINDOW**2 @ (FRAME - 0.5 - np.arange(FRAME))) / RATE


def frame_ends(count: int) -> Floats:
    """When each of the first `count` frames ends, in s from the first sample."""
    return np.arange(1, count + 1) * (HOP / RATE)


def analyse(samples: Floats) -> Spectra:
    """The spectra (N // HOP, BINS) of a whole sound (N,) at `RATE`."""
    padded = np.concatenate([np.zeros(FRAME, np.float32), samples], dtype=np.float32)
    frames = sliding_window_view(padded, FRAME)[HOP::HOP]
    return np.fft.rfft(frames * ANALYSIS_WINDOW).astype(np.complex64, copy=False)


def power(spectra: Spectra) -> Floats:
    """|X|², of the same shape."""
    return spectra.real**2 + spectra.imag**2
