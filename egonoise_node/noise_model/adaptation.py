"""Following the noise's level while running: overall, for each motor, in each band and bin, and for each harmonic.

Each gain is a Kalman filter on its logarithm, fed with the gradient and the curvature of the Itakura-Saito divergence,
in which bins that hold speech count for little. Large changes of the overall level need another way. Speech only adds
power, so a level that is far too high shows at once, and one that is far too low shows when the sound has not come
down to the prediction for a second.
"""

import math
from collections import deque

import numpy as np

from egonoise_node.noise_model.lines import INDEPENDENT
from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

BANDS = 40
_CENTRES = np.round(BINS * np.expm1(np.linspace(0, 2.4, BANDS)) / np.expm1(2.4)).astype(np.int64)
# A bin's share in the band whose centre is above it; the rest belongs to the one below.
_RAMP = np.concatenate([np.arange(count) / count for count in np.diff(_CENTRES)]).astype(np.float32)
_GROUP_EDGES = np.array([6, 22, 40, 60, 84, 112, 144, 180, 220, 270, 330, 400, 470])  # bins
_LIMIT = 16.0  # of a log gain
_LOUD = 100.0  # speech over noise at which a frame counts half, since the dictionary's errors then exceed the noise
_OUTLIER, _BIAS = 6.0, 0.03  # Y / Ŷ is cut off at the first, and the second makes up for that
_BIN_RATE, _BIN_FADE = 0.045, 0.002  # per frame
_PAUSE = 64  # frames in which speech is sure to pause
_GROSS = 4.6  # 20 dB
_CHANCE = 0.7  # how far the log level of one frame can fall short by chance

# The columns of a table of gains. A variance grows by DRIFT a frame up to PRIOR, and a log gain fades by MEMORY.
GAIN, LOG, VARIANCE, PRIOR, DRIFT, MEMORY = range(6)


def new_gains(priors: Floats, drift: float, memory: Floats | float) -> Floats:
    """A table (N, 6) of gains of one, whose logs have the variances `priors` (N,)."""
    gains = np.tile(np.array([1, 0, 0, 0, drift, 0], np.float32), (len(priors), 1))
    gains[:, VARIANCE] = gains[:, PRIOR] = priors
    gains[:, MEMORY] = memory
    return gains


@kernel
def compare(power: Floats, noise: Floats, speech: Floats, trust: float, fields: Floats) -> None:
    """Fill `fields` (2, 1, BINS) with (Y / Ŷ − 1) / Ŷ and 1 / Ŷ, both times the share of Ŷ that is noise.

    Ŷ is the predicted `noise` plus `trust` times the fitted `speech`.
    """
    loudness = np.float32(0)
    for f in range(BINS):
        loudness += speech[f] / noise[f]
    quiet = np.float32(max(1 / (1 + float(loudness) / (BINS * _LOUD)), 0.1))
    for f in range(BINS):
        inverse = np.float32(1) / (noise[f] + np.float32(trust) * speech[f])
        weight = quiet * noise[f] * inverse * inverse if power[f] > 0 else np.float32(0)
        fields[0, 0, f] = weight * (min(power[f] * inverse, np.float32(_OUTLIER)) - np.float32(1 - _BIAS))
        fields[1, 0, f] = weight


@kernel
def update_gain(gains: Floats, n: int, gradient: float, curvature: float) -> None:
    if curvature > 1e-3:
        variance = 1 / (1 / min(gains[n, VARIANCE] + gains[n, DRIFT], gains[n, PRIOR]) + INDEPENDENT * curvature)
        step = min(max(variance * INDEPENDENT * gradient, -0.5), 0.5)
        gains[n, LOG] = min(max(gains[n, MEMORY] * gains[n, LOG] + step, -_LIMIT), _LIMIT)
        gains[n, GAIN], gains[n, VARIANCE] = math.exp(gains[n, LOG]), variance


@kernel
def raise_gain(gains: Floats, n: int, factor: float) -> None:
    """Multiply a gain by `factor`, and make it as unsure as it was at first, so that it can fall back quickly."""
    gains[n, LOG] = min(gains[n, LOG] + math.log(factor), _LIMIT)
    gains[n, GAIN], gains[n, VARIANCE] = math.exp(gains[n, LOG]), gains[n, PRIOR]


@kernel
def weigh(part: Floats, fields: Floats) -> tuple[float, float]:
    """The gradient and the curvature in the log gain of a `part` (BINS,) of the noise, from `fields` (2, 1, BINS)."""
    gradient = curvature = np.float32(0)
    for f in range(BINS):
        gradient += part[f] * fields[0, 0, f]
        curvature += part[f] * fields[1, 0, f]
    return float(gradient), float(curvature)


@kernel
def update_bands(gains: Floats, part: Floats, fields: Floats) -> None:
    """Update the `gains` of `part` (BINS,) in triangular bands."""
    gradient = curvature = 0.0
    for band in range(BANDS - 1):
        next_gradient = next_curvature = 0.0
        for f in range(np.uint64(_CENTRES[band]), np.uint64(_CENTRES[band + 1])):
            above = part[f] * _RAMP[f]
            gradient += (part[f] - above) * fields[0, 0, f]
            curvature += (part[f] - above) * fields[1, 0, f]
            next_gradient += above * fields[0, 0, f]
            next_curvature += above * fields[1, 0, f]
        update_gain(gains, band, gradient, curvature)
        gradient, curvature = next_gradient, next_curvature
    update_gain(gains, BANDS - 1, gradient, curvature)


@kernel
def update_bins(spectrum: Floats, start: Floats, part: Floats, fields: Floats) -> None:
    """Let each bin of the `spectrum` behind `part` follow the sound, and fade back to its `start`."""
    for f in range(BINS):
        moved = spectrum[f] * (np.float32(1) + np.float32(_BIN_RATE) * part[f] * fields[0, 0, f])
        moved = min(max(moved, np.float32(1e-3) * start[f]), np.float32(1e5) * start[f])
        spectrum[f] = moved + np.float32(_BIN_FADE) * (min(start[f], np.float32(2) * moved) - moved)


@kernel
def apply_bands(gains: Floats, part: Floats, result: Floats) -> None:
    for band in range(BANDS - 1):
        below, above = gains[band, GAIN], gains[band + 1, GAIN]
        for f in range(np.uint64(_CENTRES[band]), np.uint64(_CENTRES[band + 1])):
            result[f] = part[f] * (below + _RAMP[f] * (above - below))


@kernel
def _level_error(power: Floats, noise: Floats) -> float:
    """The log of Y over the prediction in the third lowest group of bins: speech reaches the lowest ones last."""
    first = second = third = np.inf
    for group in range(len(_GROUP_EDGES) - 1):
        total = np.float32(0)
        for f in range(np.uint64(_GROUP_EDGES[group]), np.uint64(_GROUP_EDGES[group + 1])):
            total += np.sqrt(power[f] / noise[f])
        ratio = total / (_GROUP_EDGES[group + 1] - _GROUP_EDGES[group])
        # Sound at a low rate has nothing in the upper groups.
        if ratio > 0:
            third, second = min(third, max(second, ratio)), min(second, max(first, ratio))
            first = min(first, ratio)
    # The constant makes this zero on average for noise at the predicted level.
    return 2 * math.log(third) + 0.4 if third < np.inf else 0.0


class Level:
    """The `log` of the factor that brings the prediction to the level of the sound. It starts from `level`."""

    def __init__(self, level: float, known: bool) -> None:
        self.log, self._variance = math.log(level), 0.1
        self.close = True  # whether the last frame was anywhere near the prediction
        self._recent: deque[float] = deque(maxlen=_PAUSE)
        self._patience = _PAUSE if known else 1

    def jump(self, power: Floats, noise: Floats) -> bool:
        """Move at once if the predicted `noise` is far from the `power`, and say whether it was."""
        error, jump = _level_error(power, noise), 0.0
        self._recent.append(self.log + error)
        self.close = error < _GROSS
        if error < -_CHANCE:
            jump = (error + _CHANCE) * (1.0 if error < -_GROSS else 0.5)
        elif error > 0:
            # Until there has been time for a pause, only a gross error is put down to the noise.
            excess = min(self._recent) - self.log
            if excess > (0.0 if len(self._recent) >= self._patience else _GROSS):
                jump = excess * (1.0 if excess > _GROSS else 0.2)
        self.log += jump
        return jump != 0

    def learn(self, noise: Floats, fields: Floats) -> None:
        # The bins of one frame swell and fade together, so they say much less about the level than their number.
        gradient, curvature = (0.1 * INDEPENDENT * total for total in weigh(noise, fields))
        self._variance = 1 / (1 / min(self._variance + 3e-4, 0.1) + curvature)
        self.log += self._variance * gradient
