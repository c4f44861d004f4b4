"""Matching a comb of harmonics to the peaks of a spectrum, with no model of their levels. Frequencies are in bins."""

import numpy as np

from egonoise_node.noise_model.lines import LOWEST
from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

_NEIGHBOURS = 5  # bins on each side against which a sharp peak stands out
SCALES = np.exp(np.linspace(-0.21, 0.21, 141))  # of a throttle's map, from a full battery to a flat one
_SCALE_MEMORY = 0.975  # per frame
_SCALE_PENALTY = 1.5  # salience per unit of scale, per frame


@kernel
def find_salience(power: Floats, salience: Floats) -> None:
    """Fill `salience` (T, BINS) with how far each bin stands above its neighbours: below 1, and 0 for mere noise."""
    for t in range(len(power)):
        around = 1e-30
        for f in range(2 * _NEIGHBOURS + 1):
            around += power[t, f]
        for f in range(BINS):
            if _NEIGHBOURS < f < BINS - _NEIGHBOURS:
                around = max(around + power[t, f + _NEIGHBOURS] - power[t, f - _NEIGHBOURS - 1], 1e-30)
            salience[t, f] = power[t, f] / (power[t, f] + around / (_NEIGHBOURS + 0.5)) - 0.285


@kernel
def _comb(salience: Floats, pitch: float, weights: Floats) -> float:
    """The weighted salience at the multiples of `pitch`, read through a spline that favours no place in a bin."""
    total = 0.0
    for i in range(len(weights)):
        centre = (i + 1) * pitch
        if centre >= BINS - 2:
            break
        if weights[i] > 0.02 and centre >= 1:
            f = int(centre + 0.5)
            x, below, at, above = centre - f, salience[f - 1], salience[f], salience[f + 1]
            total += weights[i] * (at + 0.5 * x * (above - below) + (0.125 + 0.5 * x * x) * (above + below - 2 * at))
    return total


@kernel
def comb_salience(salience: Floats, pitches: Floats, weights: Floats) -> float:
    """How well `pitches` (T,) with harmonics of `weights` (I,) fit `salience` (T, BINS)."""
    total = 0.0
    for t in range(len(pitches)):
        if pitches[t] > LOWEST:
            total += _comb(salience[t], pitches[t], weights)
    return total


@kernel
def search_scale(salience: Floats, pitches: Floats, levels: Floats, background: Floats, evidence: Floats) -> Floats:
    """The factor (T,) by which one motor's `pitches` (T,) best fit the recent frames of `salience` (T, BINS).

    Its lines have `levels` (T, I) over `background` (T, BINS). `evidence`, one for each of `SCALES`, carries on.
    """
    scales, weights = np.ones(len(pitches)), np.empty(levels.shape[1], np.float32)
    for t in range(len(pitches)):
        if not LOWEST < pitches[t] < BINS:
            continue
        for i in range(len(weights)):
            other = background[t, min(int((i + 1) * pitches[t] + 0.5), BINS - 1)]
            weights[i] = levels[t, i] / (levels[t, i] + 4 * other)
        best = -np.inf
        for n in range(len(SCALES)):
            fit = _comb(salience[t], pitches[t] * SCALES[n], weights) - _SCALE_PENALTY * abs(SCALES[n] - 1)
            evidence[n] = _SCALE_MEMORY * evidence[n] + fit
            if evidence[n] > best:
                scales[t], best = SCALES[n], evidence[n]
    return scales
