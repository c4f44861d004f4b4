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


def _windows() -> tuple[Floats, Floats]:
    rise = np.sin(np.pi / 2 * (np.arange(FRAME - HOP) + 0.5) / (FRAME - HOP))
    root_hann = np.sin(np.pi * (np.arange(OVERLAP) + 0.5) / OVERLAP)
    analysis = np.concatenate([rise, root_hann[HOP:]])
    analysis /= np.linalg.norm(analysis)
    return analysis.astype(np.float32), (root_hann**2 / analysis[-OVERLAP:]).astype(np.float32)


# (FRAME,) and (OVERLAP,). The first has unit energy: white noise of variance σ² has the power σ² in every bin.
ANALYSIS_WINDOW, SYNTHESIS_WINDOW = _windows()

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
