"""Following the noise's level while running: overall, in each band, and for each harmonic.

All three are Kalman filters on log gains, fed with the gradient and the curvature of the Itakura-Saito divergence.
Bins that hold speech count for little. Speech can only add power, so a gain that is far too high shows at once, and one
that is far too low shows when the sound has not come down to the prediction for a second.
"""

import math

import numpy as np

from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

BANDS = 40
_CENTRES = (BINS - 1) * (np.expm1(np.linspace(0, 2.4, BANDS)) / np.expm1(2.4))
_POSITIONS = np.interp(np.arange(BINS), _CENTRES, np.arange(BANDS) - 1e-9)
_BELOW = _POSITIONS.clip(0).astype(np.int64)
_ABOVE_SHARE = (_POSITIONS - _BELOW).clip(0).astype(np.float32)
_GROUP_EDGES = np.array([6, 22, 40, 60, 84, 112, 144, 180, 220, 270, 330, 400, 470])  # bins
_GROUPS = len(_GROUP_EDGES) - 1
WINDOW = 64  # frames in which speech is sure to pause
_INDEPENDENT = 0.2  # the share of the bins that are news, since frames and bins overlap
_LIMIT = 14.0  # of a log gain


@kernel
def compare(power: Floats, noise: Floats, speech: Floats, mask: Floats, fields: Floats, P: Floats) -> None:
    """Fill `fields` (2, 1, BINS) so that a part p of the `noise` has the gradient Σ p · fields[0] in its log gain,
    and about the curvature Σ p · fields[1]."""
    for f in range(BINS):
        whole = noise[f] + P[0] * speech[f]
        weight = (1 - P[1] * mask[f]) ** 2 * noise[f] / (whole * whole)
        fields[0, 0, f] = weight * (min(power[f] / whole, P[2]) - 1 + P[3]) * (whole / noise[f]) ** P[4]
        fields[1, 0, f] = weight


@kernel
def update_gains(gains: Floats, sums: Floats, prior: Floats, drift: float, memory: float) -> None:
    """One step for `gains` (2, N), log gains and their variances, from `sums` (2, N), gradients and curvatures.

    A variance grows by `drift` up to `prior` (N,), and a gain fades towards one by `memory`.
    """
    for n in range(gains.shape[1]):
        if sums[1, n] > 0:
            variance = 1 / (1 / min(gains[1, n] + drift, prior[n]) + _INDEPENDENT * sums[1, n])
            step = min(max(variance * _INDEPENDENT * sums[0, n], -0.5), 0.5)
            gains[0, n], gains[1, n] = min(max(memory * gains[0, n] + step, -_LIMIT), _LIMIT), variance


@kernel
def sum_bands(part: Floats, fields: Floats, sums: Floats) -> None:
    """Fill `sums` (2, BANDS) with the gradient and curvature of `part` (BINS,) in triangular bands."""
    for c in range(2):
        for band in range(BANDS):
            sums[c, band] = 0
        for f in range(BINS):
            value = part[f] * fields[c, 0, f]
            sums[c, _BELOW[f]] += value - value * _ABOVE_SHARE[f]
            sums[c, _BELOW[f] + 1] += value * _ABOVE_SHARE[f]


@kernel
def apply_bands(log_gains: Floats, part: Floats) -> None:
    gains = np.empty(BANDS, np.float32)
    for band in range(BANDS):
        gains[band] = math.exp(log_gains[band])
    for f in range(BINS):
        below = gains[_BELOW[f]]
        part[f] *= below + _ABOVE_SHARE[f] * (gains[_BELOW[f] + 1] - below)


@kernel
def level_error(power: Floats, noise: Floats, rank: int) -> float:
    """The log of Y over the prediction in one of the groups of bins where it is lowest, which speech reaches last."""
    lowest = np.full(rank + 1, np.inf)
    for group in range(_GROUPS):
        ratio = 1e-30
        for f in range(_GROUP_EDGES[group], _GROUP_EDGES[group + 1]):
            ratio += math.sqrt(power[f] / noise[f])
        ratio = (ratio / (_GROUP_EDGES[group + 1] - _GROUP_EDGES[group])) ** 2 * 4 / math.pi
        for place in range(rank + 1):
            if ratio < lowest[place]:
                ratio, lowest[place] = lowest[place], ratio
    return math.log(lowest[rank]) + 0.15
