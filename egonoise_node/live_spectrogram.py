"""A scrolling picture of the sound before and after, with the motors' predicted harmonics over the first."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from egonoise_node import stft
from selfnoise_common.arrays import Floats

WIDTH = 384  # frames, about 6 s
PANEL = (stft.BINS - 1) // 2  # rows, two bins to each
_RANGE = 70.0  # dB from black to white
_FALL = 0.02  # dB per frame by which the white level sinks
_HARMONICS = np.arange(1, 16)
_MARK = (0, 255, 255)
_STOPS = np.array([(0, 0, 0), (70, 15, 110), (190, 55, 85), (250, 150, 20), (255, 255, 210)])
_COLOURS = np.stack([np.interp(range(256), np.linspace(0, 255, len(_STOPS)), ramp) for ramp in _STOPS.T], axis=1)


class LiveSpectrogram:
    def __init__(self) -> None:
        self._columns = np.zeros((WIDTH, 2, PANEL, 3), np.uint8)
        self._white = -np.inf
        self.frames = 0

    def add(self, before: Floats, after: Floats, fundamentals: Mapping[str, float]) -> None:
        """Take one frame's powers (BINS,), and the fundamentals in Hz."""
        levels = 10 * np.log10(np.stack([before[1:], after[1:]]).reshape(2, PANEL, 2).max(axis=2) + 1e-20)
        self._white = max(self._white - _FALL, levels.max())
        column = self._columns[self.frames % WIDTH]
        column[:] = _COLOURS[np.clip(255 * (1 + (levels - self._white) / _RANGE), 0, 255).astype(int)]
        if self.frames % 4 == 0:  # dotted, so that the real lines show beneath
            rows = (np.outer(list(fundamentals.values()), _HARMONICS) / stft.BIN_WIDTH - 0.5) / 2
            column[0, rows[(rows > 0) & (rows < PANEL)].astype(int)] = _MARK
        self.frames += 1

    def image(self) -> NDArray[np.uint8]:
        """(2 · PANEL, WIDTH, 3): before above after, each from 8 kHz down to 0, with the newest frame on the right."""
        ordered = np.roll(self._columns, -(self.frames % WIDTH), axis=0)[:, :, ::-1]
        return np.ascontiguousarray(ordered.reshape(WIDTH, 2 * PANEL, 3).swapaxes(0, 1))
