"""What the network sees of a frame. All of it is ratios, so the microphone's gain does not matter.

The spectrum is cut into `CELLS`: single bins up to 2 kHz, pairs up to 4 kHz, and fours above.
"""

import numpy as np

from egonoise_node import stft
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.jit import kernel

CELLS = 256
FINE_CELLS = 128  # those that are single bins
CELL_EDGES = np.concatenate([np.arange(128), np.arange(128, 256, 2), np.arange(256, 512, 4), [stft.BINS]])
CELL_OF_BIN = np.repeat(np.arange(CELLS), np.diff(CELL_EDGES))

LOG_FEATURES = 10  # these come first
FEATURES = 16

# A steady tone in the middle of a bin turns by this much from one frame to the next.
BIN_TURNS = np.exp(2j * np.pi * np.arange(stft.BINS) * stft.HOP / stft.FRAME).astype(np.complex64)
# A click in the middle of the samples that a frame gives back turns by the inverse of this from bin to bin.
_CLICK_TURN = np.complex64(np.exp(2j * np.pi * (stft.FRAME - stft.HOP) / stft.FRAME))

# Rows of the memory. A floor tracker takes four: smoothed input, floor, and its minima in this period and the last.
_FLOOR, _CORRECTION, _PREVIOUS, _RECENT, _MISFIT, _TOTALS = 0, 4, 8, 9, 10, 11
_MINIMUM_PERIOD = 40  # frames
_TINY = np.float32(1e-18)
_ONE = np.float32(1)


def new_memory() -> Floats:
    return np.zeros((_TOTALS + 1, CELLS), np.float32)


@kernel
def pool(bins: Floats, cells: Floats) -> None:
    """Average (BINS,) into (CELLS,)."""
    for c in range(128):
        cells[c] = bins[c]
    for c in range(64):
        k = 256 + 4 * c
        cells[128 + c] = (bins[128 + 2 * c] + bins[129 + 2 * c]) * np.float32(0.5)
        cells[192 + c] = (bins[k] + bins[k + 1] + bins[k + 2] + bins[k + 3]) * np.float32(0.25)


@kernel
def _track_floor(values: Floats, memory: Floats, row: int, age: int, slowest: float) -> None:
    """Follow the level under the speech: a running mean that discounts peaks, held above the recent minimum."""
    smooth, floor, least, earlier = memory[row], memory[row + 1], memory[row + 2], memory[row + 3]
    if age < 4:  # the window is still filling
        for c in range(CELLS):
            smooth[c] = floor[c] = least[c] = values[c]
            earlier[c] = 0
    if age % _MINIMUM_PERIOD == _MINIMUM_PERIOD - 1:
        for c in range(CELLS):
            earlier[c], least[c] = least[c], smooth[c]
    rate = np.float32(max(slowest, 2 / (age + 4)))
    for c in range(CELLS):
        smooth[c] += np.float32(0.25) * (values[c] - smooth[c])
        least[c] = min(least[c], smooth[c])
        ratio = min(smooth[c] / floor[c], np.float32(12))
        moved = floor[c] * (_ONE + rate * (ratio - _ONE) / (_ONE + np.float32(0.25) * ratio * ratio))
        floor[c] = max(min(moved, np.float32(10) * smooth[c]), min(least[c], earlier[c]))


@kernel
def _follow_level(mean: np.float32, totals: Floats, age: int) -> np.float32:
    """The mean power of the last seconds, which forgets a bang or a change of gain sooner than a plain mean would."""
    totals[2] = max(mean, 0.85 * totals[2])
    frames = min(age + 1, 150 if totals[2] > 0.003 * totals[1] else 15)
    totals[1] += (mean - totals[1]) / frames
    return np.float32(totals[1] + _TINY)


@kernel
def _ratios(spectra: Spectra, noises: Floats, memory: Floats, out: Floats) -> None:
    bins, cells = np.zeros((5, stft.BINS), np.float32), np.empty((7, CELLS), np.float32)
    power, prior, excess = cells[0], cells[5], cells[6]
    previous, recent, misfit, totals = memory[_PREVIOUS], memory[_RECENT], memory[_MISFIT], memory[_TOTALS]
    for t in range(len(noises)):
        before, now, noise = spectra[t], spectra[t + 1], noises[t]
        for k in range(stft.BINS):
            advance = now[k] * np.conj(before[k] * BIN_TURNS[k])
            bins[0, k], bins[1, k], bins[2, k] = now[k].real ** 2 + now[k].imag ** 2, advance.real, advance.imag
        for k in range(stft.BINS - 2):
            slope = (now[k + 2] * np.conj(now[k + 1]) + now[k + 1] * np.conj(now[k])) * _CLICK_TURN
            bins[3, k + 1], bins[4, k + 1] = slope.real, slope.imag
        for row in range(5):
            pool(bins[row], cells[row])

        age, mean, predicted = int(totals[0]), np.float32(0), np.float32(0)
        for c in range(CELLS):
            mean += power[c] / np.float32(CELLS)
            predicted += noise[0, c] + noise[1, c]
        known = np.float32(predicted > 0)
        totals[0] = age + 1 if age < 64 * _MINIMUM_PERIOD else age + 1 - _MINIMUM_PERIOD
        level = _follow_level(mean, totals, age)
        least = level * np.float32(1e-7)
        for c in range(CELLS):
            power[c] += least
            prior[c] = noise[0, c] + noise[1, c] + least if predicted > 0 else level
            excess[c] = power[c] / prior[c]
        if age == 0:
            for c in range(CELLS):
                previous[c] = recent[c] = power[c]
        _track_floor(power, memory, _FLOOR, age, 0.025)
        _track_floor(excess, memory, _CORRECTION, age, 0.01)

        for c in range(CELLS):
            out[0, t, c] = power[c] / level * np.float32(10)
            out[1, t, c] = power[c] / memory[_FLOOR + 1, c]
            out[2, t, c] = excess[c] if predicted > 0 else _ONE
        for c in range(CELLS):
            out[3, t, c] = excess[c] / memory[_CORRECTION + 1, c] if predicted > 0 else out[1, t, c]
            out[4, t, c] = (noise[2, c] + least) / prior[c] if predicted > 0 and noise[2, c] > 0 else _ONE
        for c in range(CELLS):
            out[5, t, c] = power[c] / previous[c]
            out[6, t, c] = power[c] / recent[c]
        out[7, t, 0] = out[8, t, CELLS - 1] = 1
        for c in range(CELLS - 1):
            out[7, t, c + 1] = power[c] / power[c + 1]
            out[8, t, c] = power[c + 1] / power[c]
        for c in range(CELLS):
            out[9, t, c] = memory[_CORRECTION, c] / memory[_CORRECTION + 1, c]
            out[10, t, c] = np.float32(2) * noise[0, c] / prior[c] + known - _ONE
        for c in range(CELLS):
            scale = np.float32(2) / (power[c] + previous[c])
            out[11, t, c], out[12, t, c] = cells[1, c] * scale, cells[2, c] * scale
        for c in range(CELLS):
            scale = _ONE / (power[c] + np.float32(0.5) * np.sqrt(cells[3, c] ** 2 + cells[4, c] ** 2))
            out[13, t, c], out[14, t, c] = cells[3, c] * scale, cells[4, c] * scale
        for c in range(CELLS):
            # Speech only adds power, so a spectrum that falls far short of the prediction shows that it is wrong.
            shortfall = max(_ONE - np.float32(2) * memory[_CORRECTION, c], np.float32(0)) * known
            misfit[c] += np.float32(0.02) * (shortfall - misfit[c])
            out[15, t, c] = np.float32(4) * misfit[c]
        for c in range(CELLS):
            previous[c] = power[c]
            recent[c] += np.float32(0.15) * (power[c] - recent[c])


def describe(spectra: Spectra, noises: Floats, memory: Floats) -> Floats:
    """The features (FEATURES, T, CELLS) of T consecutive frames; `memory` carries on from the frames before.

    `spectra` (T + 1, BINS) starts with the frame before. `noises` (T, 3, CELLS) holds the noise model's harmonic,
    broadband and fitted powers, or zeros where there is none.

    Features 0–3 set the power against the recent level, a blind noise floor, the predicted noise, and that prediction
    corrected by its own floor; 4 is what the NMF's fit changed; 5–9 compare with earlier frames and neighbouring cells;
    10 is the harmonics' share; 11–14 are phase steps in time and frequency; 15 is how wrong the prediction has been.
    """
    out = np.empty((FEATURES, len(noises), CELLS), np.float32)
    _ratios(spectra, noises, memory, out)
    logs = out[:LOG_FEATURES]
    np.log(logs, out=logs)
    logs *= np.float32(0.35)
    return out
