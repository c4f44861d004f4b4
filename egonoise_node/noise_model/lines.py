"""The motor atoms of Eq. 6 and 7: one spectral line for each harmonic of each motor.

The paper sums L bells, one for each motor reading in a frame. Here a single line has the shape of the analysis
window, widened by how far its frequency moves or is in doubt. Frequencies and widths are in bins.
"""

import numpy as np

from egonoise_node.stft import ANALYSIS_WINDOW, BINS, CENTRE_LAG, FRAME, RATE
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

_PHASES = 8  # positions of a line between two bins
_WIDTHS = np.square(np.arange(16) / 5)
_REACHES = (4 * np.ceil((5 + 3 * _WIDTHS) / 4)).astype(np.int64)
_REACH = int(_REACHES.max())
INDEPENDENT = 0.2  # the share of a frame's bins that are news, since both frames and bins overlap
LOWEST = 0.5  # bins; a motor with a lower fundamental has no lines

# The standard deviation in s of a frame's energy over time, which turns a sweep into a width.
FRAME_SPREAD = float(np.sqrt(ANALYSIS_WINDOW**2 @ (np.arange(FRAME, 0, -1) / RATE - CENTRE_LAG) ** 2))


def _tabulate_shapes() -> Floats:
    """(3, widths, phases, taps): the line at `phase` / `_PHASES` above tap `_REACH` − 1, with a sum of one, and then
    its derivatives by its centre and by its squared width."""
    window = np.abs(np.fft.fft(ANALYSIS_WINDOW, FRAME * _PHASES)) ** 2
    distance = np.fft.fftfreq(len(window), 1 / FRAME)
    taps = (np.arange(2 * _REACH) - _REACH + 1) * _PHASES - np.arange(_PHASES)[:, None]
    # The logistic bell has the long skirts of a real motor's lines.
    bells = np.exp(-np.abs(distance) * np.pi / np.sqrt(3) / (_WIDTHS[:, None] + 1e-3))
    fine = np.fft.irfft(np.fft.rfft(bells / (1 + bells) ** 2) * np.fft.rfft(window))
    below, at, above = fine[:, taps - 1], fine[:, taps], fine[:, taps + 1]
    shapes = np.stack([at, (below - above) * _PHASES / 2, (below + above - 2 * at) * _PHASES**2 / 2])
    return np.ascontiguousarray(shapes / at.sum(axis=2, keepdims=True), np.float32)


SHAPES = _tabulate_shapes()


@kernel
def _place(centre: float, width: float) -> tuple[int, int, int, int, int]:
    """A line's row and phase in `SHAPES`, its first tap, its first bin and its length."""
    row = int(min(5 * np.sqrt(width) + 0.5, len(_REACHES) - 1))
    position = int(centre * _PHASES + 0.5)
    above = position // _PHASES + 1
    first, last = max(above - _REACHES[row], 0), min(above + _REACHES[row], BINS)
    return row, position % _PHASES, first - above + _REACH, first, last - first


@kernel
def draw(shapes: Floats, pitches: Floats, widths: Floats, levels: Floats, spectra: Floats) -> None:
    """Eq. 5: fill `spectra` (T, BINS) with lines of `levels` (T, M, I) at the multiples of `pitches` (T, M)."""
    for t in range(len(spectra)):
        for f in range(BINS):
            spectra[t, f] = 0
        for m in range(pitches.shape[1]):
            if not pitches[t, m] > LOWEST:
                continue
            for i in range(min(levels.shape[2], int((BINS - 1) / pitches[t, m]))):
                level = levels[t, m, i]
                if level > 0:
                    row, phase, tap, first, length = _place((i + 1) * pitches[t, m], (i + 1) * widths[t, m])
                    for n in range(length):
                        # Unsigned indices spare the check for negative ones, which would stop the loop vectorising.
                        spectra[t, np.uint64(first + n)] += level * shapes[0, row, phase, np.uint64(tap + n)]


@kernel
def collect(
    shapes: Floats, pitches: Floats, widths: Floats, levels: Floats, fields: Floats, sums: Floats, moves: Floats
) -> None:
    """The transpose of `draw`, for fitting the lines. `fields` (2, T, BINS) holds (Y / Ŷ − 1) / Ŷ and 1 / Ŷ.

    Fills `sums` (2, T, M, I) with both fields weighted by each line, and `moves` (2, 2, T, M) with the gradient and
    the curvature of the log-likelihood, in each pitch and then in each squared width.
    """
    for t in range(pitches.shape[0]):
        for m in range(pitches.shape[1]):
            pitch_gradient = pitch_curvature = width_gradient = width_curvature = 0.0
            for i in range(levels.shape[2]):
                excess = share = up = up_squared = wide = wide_squared = np.float32(0)
                level, centre = levels[t, m, i], (i + 1) * pitches[t, m]
                if level > 0 and pitches[t, m] > LOWEST and centre <= BINS - 1:
                    row, phase, tap, first, length = _place(centre, (i + 1) * widths[t, m])
                    for n in range(length):
                        k, f = np.uint64(tap + n), np.uint64(first + n)
                        error, weight = level * fields[0, t, f], level * fields[1, t, f]
                        shape, slope, bend = (
                            shapes[0, row, phase, k],
                            shapes[1, row, phase, k],
                            shapes[2, row, phase, k],
                        )
                        excess, share = excess + shape * error, share + shape * weight
                        up, up_squared = up + slope * error, up_squared + (slope * weight) ** 2
                        wide, wide_squared = wide + bend * error, wide_squared + (bend * weight) ** 2
                    pitch_gradient += (i + 1) * float(up)
                    pitch_curvature += (i + 1) ** 2 * float(up_squared)
                    width_gradient += (i + 1) ** 2 * float(wide)
                    width_curvature += (i + 1) ** 4 * float(wide_squared)
                sums[0, t, m, i], sums[1, t, m, i] = excess, share
            moves[0, 0, t, m], moves[0, 1, t, m] = pitch_gradient, pitch_curvature
            moves[1, 0, t, m], moves[1, 1, t, m] = width_gradient, width_curvature
