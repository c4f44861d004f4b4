"""The frames of `stft`, cut from a stream at any sample rate and joined again.

Nothing is resampled. A frame lasts as long at every rate, so its bins are the same frequencies: a higher rate only adds
bins above 8 kHz. That costs no delay, and keeps the top of the band.
"""

from collections.abc import Iterator

import numpy as np

from egonoise_node import stft
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.jit import kernel

_OFFSET_HOPS = 300  # over which a microphone's constant offset is averaged


def hop_at(rate: int) -> int:
    """Samples per hop. The 44.1 kHz family gives up 0.2% of a hop for a length whose FFT is fast."""
    exact = rate * stft.HOP / stft.RATE
    smooth = int(exact) // 16 * 16
    return smooth if smooth > 0.997 * exact else round(exact)


@kernel
def _take_offset(samples: Floats, offsets: Floats) -> None:
    """Subtract the running mean. `offsets` holds a count, that mean, and what the last two hops had taken off."""
    total, size = 0.0, 0.0
    for sample in samples:
        total += sample
        size += abs(sample)
    offsets[2], offsets[3] = offsets[3], 0
    if size:  # digital silence must stay so
        offsets[0] = min(offsets[0] + 1, _OFFSET_HOPS)
        offsets[1] += (total / len(samples) - offsets[1]) / offsets[0]
        offsets[3] = offsets[1]
        for i in range(len(samples)):
            samples[i] -= offsets[1]


@kernel
def _cut(frame: Floats, hop: int, window: Floats, offsets: Floats, windowed: Floats) -> None:
    """Window a frame whose last hop is new, and move it on to make room for the next."""
    _take_offset(frame[len(frame) - hop :], offsets)
    for i in range(len(frame)):
        windowed[i] = frame[i] * window[i]
    for i in range(len(frame) - hop):
        frame[i] = frame[i + hop]


@kernel
def _overlap(frame: Floats, window: Floats, offset: float, tail: Floats) -> Floats:
    """The hop before the frame's last, added to `tail`, which then takes the last."""
    hop = len(tail)
    end, finished = frame[len(frame) - 2 * hop :], np.empty(hop, np.float32)
    for i in range(hop):
        finished[i] = tail[i] + end[i] * window[i] + offset
        tail[i] = end[hop + i] * window[hop + i]
    return finished


class FrameStream:
    """Frames are free of the microphone's offset, whose leakage would hide the lowest bins."""

    def __init__(self, rate: int) -> None:
        self.hop = hop_at(rate)
        self._analysis, self._synthesis = stft.windows(self.hop)
        self._frame, self._windowed = np.zeros((2, len(self._analysis)), np.float32)
        self._tail = np.zeros(self.hop, np.float32)
        self._offsets = np.zeros(4)
        self._filled = 0
        self._started = False

    def frames(self, samples: Floats) -> Iterator[tuple[int, Spectra]]:
        """For each frame that `samples` complete: how many of them it took, and its spectrum of `BINS` or more."""
        frame, hop, taken = self._frame, self.hop, 0
        while taken < len(samples):
            piece = samples[taken : taken + hop - self._filled]
            start = len(frame) - hop + self._filled
            frame[start : start + len(piece)] = piece
            taken += len(piece)
            self._filled += len(piece)
            if self._filled == hop:
                _cut(frame, hop, self._analysis, self._offsets, self._windowed)
                spectrum = np.fft.rfft(self._windowed).astype(np.complex64, copy=False)
                self._filled = 0
                if len(spectrum) < stft.BINS:
                    spectrum = np.concatenate([spectrum, np.zeros(stft.BINS - len(spectrum), np.complex64)])
                yield taken, spectrum

    def join(self, spectrum: Spectra, offset_share: float = 1.0) -> Floats:
        """The samples that this frame finishes: the hop before its last, or none for the first frame."""
        frame = np.fft.irfft(spectrum, len(self._frame))
        finished = _overlap(frame, self._synthesis, offset_share * float(self._offsets[2]), self._tail)
        started, self._started = self._started, True
        return finished if started else finished[:0]
