"""Subtracting the motor lines with their phase, which spares the speech that a gain would remove with them.

Each strong line has a Kalman filter on its complex amplitude, scaled to a mean square of one. From frame to frame the
amplitude turns as the motor does, and fades towards zero as fast as that line loses coherence, which is learned. All
harmonics of a motor share the error in its angle, so those that are clear of speech keep the others in phase.
Frequencies are in bins.
"""

import math
from typing import TypeAlias

import numpy as np

from egonoise_node.noise_model.prediction import Prediction
from egonoise_node.noise_model.robot import HARMONICS
from egonoise_node.stft import ANALYSIS_WINDOW, BINS, CENTRE_LAG, FRAME, HOP, RATE
from selfnoise_common.arrays import Floats, Integers, Spectra
from selfnoise_common.jit import kernel

_TAPS, _PHASES = 16, 32
_PAD = _TAPS // 2
_TURN = math.tau * HOP / FRAME  # rad per frame, per bin
_WEAKEST = 0.25  # of the other noise in its bin; a weaker line is left to the filter
_FADE, _FADE_PER_BIN, _FADE_PER_SWEEP = 0.003, 0.0005, 0.1  # per frame, before learning
_ANGLE_ERROR = 0.009  # of each frame's turn
_OVERLAP = 2.5  # frames that share their noise
_OUTLIER = 0.1  # of a squared error, added to the noise because the speech estimate may have missed it
_CHECK_PERIOD = 3  # frames; a forecast over fewer would succeed from their overlap alone
_LEAST_LEFT = 0.08  # of a line's power

# Each line has its estimate of the last frame, and a forecast that has seen nothing since the last check.
_NOW, _FORECAST = 0, 1
_State: TypeAlias = tuple[Spectra, Floats, Floats, Floats, Floats, Integers]  # see `Canceller`
# Rows of the working spectrum.
_REAL, _IMAGINARY, _OTHER_POWER, _REMOVED_POWER = range(4)


def _tabulate() -> tuple[Floats, Spectra]:
    """Templates (phases, 3, taps) of a line of unit power with zero phase at the frame's centre: real part, imaginary
    part and power. Also the factors (BINS,) that move a spectrum's origin of time to that centre."""
    centre = 1 - 0.5 / FRAME - CENTRE_LAG * RATE / FRAME
    places = (np.arange(_TAPS) - _PAD + 1) * _PHASES - np.arange(_PHASES)[:, None]
    shapes = np.fft.fft(ANALYSIS_WINDOW, FRAME * _PHASES)[places] * np.exp(2j * np.pi * centre * places / _PHASES)
    shapes /= np.sqrt(FRAME)
    templates = np.stack([shapes.real, shapes.imag, np.abs(shapes) ** 2], axis=1).astype(np.float32, order="C")
    return templates, np.exp(2j * np.pi * centre * np.arange(BINS)).astype(np.complex64)


_TEMPLATES, _ROTATION = _tabulate()


@kernel
def _subtract(work: Floats, position: int, amplitude: complex, power: float) -> None:
    real, imaginary, phase = np.float32(amplitude.real), np.float32(amplitude.imag), position % _PHASES
    for n in range(_TAPS):
        f, a, b = np.uint64(position // _PHASES + 1 + n), _TEMPLATES[phase, 0, n], _TEMPLATES[phase, 1, n]
        work[_REAL, f] -= real * a - imaginary * b
        work[_IMAGINARY, f] -= real * b + imaginary * a
        work[_REMOVED_POWER, f] += np.float32(power) * _TEMPLATES[phase, 2, n]


@kernel
def _measure(work: Floats, position: int, size: float) -> tuple[complex, float]:
    """The amplitude that is left of a line, and the variance that other sound adds to it, in units of its `size`."""
    real = imaginary = other = np.float32(0)
    phase = position % _PHASES
    for n in range(_TAPS):
        f, a, b = np.uint64(position // _PHASES + 1 + n), _TEMPLATES[phase, 0, n], _TEMPLATES[phase, 1, n]
        real += a * work[_REAL, f] + b * work[_IMAGINARY, f]
        imaginary += a * work[_IMAGINARY, f] - b * work[_REAL, f]
        other += _TEMPLATES[phase, 2, n] * work[_OTHER_POWER, f]
    return complex(real / size, imaginary / size), float(other) / (size * size) + 1e-9


@kernel
def _advance(
    state: _State,
    work: Floats,
    estimates: Floats,
    lines: tuple[Floats, Floats, Floats, Floats],
) -> None:
    """Carry every strong line on to this frame, and subtract it from `work`."""
    amplitudes, variances, looseness, pitches_before, sizes, positions = state
    pitches, mapped, levels, response = lines
    for m in range(len(sizes)):
        pitch = pitches[0, m]
        if pitch == 0 and pitches_before[m] == 0:
            continue
        angle, pitches_before[m] = _TURN * (pitch + pitches_before[m]) / 2, pitch
        turn, turns = complex(math.cos(angle), math.sin(angle)), complex(1, 0)
        for i in range(HARMONICS):
            centre, sweep, turns = (i + 1) * pitch, (i + 1) * mapped[2, 0, m], turns * turn
            f = min(int(centre + 0.5), BINS - 1)
            power = levels[0, m, i] * response[f]
            distinct = pitch > 2 and centre < BINS - 2 and sweep < 1.3
            if not (distinct and power > _WEAKEST * (estimates[1, f] + 0.5 * estimates[0, f])):
                sizes[m, i] = 0
                for k in range(2):
                    amplitudes[m, i, k], variances[m, i, k] = 0, 1
                continue
            fade = _FADE + _FADE_PER_BIN * centre + _FADE_PER_SWEEP * sweep * sweep
            kept = 1 / (1 + fade * math.exp(looseness[m, i] + looseness[m, HARMONICS]))
            for k in range(2):
                amplitudes[m, i, k] *= kept * turns
                variances[m, i, k] = 1 - kept * kept * (1 - variances[m, i, k])
            sizes[m, i], positions[m, i] = math.sqrt(power), int(centre * _PHASES + 0.5)
            _subtract(work, positions[m, i], sizes[m, i] * amplitudes[m, i, _NOW], 0.0)


@kernel
def _correct(state: _State, work: Floats, check: bool) -> None:
    """Fit each motor's angle and then its lines to what is left in `work`, and subtract the changes."""
    amplitudes, variances, looseness, pitches, sizes, positions = state
    errors, others = np.empty(HARMONICS, np.complex128), np.empty(HARMONICS)
    for m in range(len(sizes)):
        if pitches[m] == 0:
            continue
        gradient, curvature = 0.0, 1 / (_ANGLE_ERROR * _TURN * max(pitches[m], 1)) ** 2
        for i in range(HARMONICS):
            if sizes[m, i] > 0:
                error, other = _measure(work, positions[m, i], sizes[m, i])
                errors[i], others[i], now = error, other, amplitudes[m, i, _NOW]
                weight = 2 * (i + 1) / (other + variances[m, i, _NOW] + _OUTLIER * (error.real**2 + error.imag**2))
                gradient += weight * (now.real * error.imag - now.imag * error.real)
                curvature += weight * (i + 1) * (now.real**2 + now.imag**2)
        turn, turns = complex(math.cos(gradient / curvature), math.sin(gradient / curvature)), complex(1, 0)
        surprises, evidence = 0.0, 1.0
        for i in range(HARMONICS):
            turns *= turn
            if sizes[m, i] == 0:
                continue
            before, variance = amplitudes[m, i, _NOW], variances[m, i, _NOW]
            seen = before + errors[i]
            error = seen - before * turns
            gain = variance / (variance + _OVERLAP * others[i] + _OUTLIER * (error.real**2 + error.imag**2))
            amplitudes[m, i, _NOW], variances[m, i, _NOW] = before * turns + gain * error, variance * (1 - gain)
            change = sizes[m, i] * (amplitudes[m, i, _NOW] - before)
            _subtract(work, positions[m, i], change, (1 - variance) * sizes[m, i] ** 2)
            amplitudes[m, i, _FORECAST] *= turns
            if check:
                miss, expected = seen - amplitudes[m, i, _FORECAST], variances[m, i, _FORECAST] + others[i]
                share = variances[m, i, _FORECAST] / expected
                surprise = share * (min((miss.real**2 + miss.imag**2) / expected, 5.0) - 1)
                surprises, evidence = surprises + surprise, evidence + share * share
                looseness[m, i] = min(max(0.995 * looseness[m, i] + 0.2 * surprise, -3.0), 3.0)
                amplitudes[m, i, _FORECAST], variances[m, i, _FORECAST] = amplitudes[m, i, _NOW], variances[m, i, _NOW]
        looseness[m, HARMONICS] = min(max(looseness[m, HARMONICS] + 0.1 * surprises / evidence, -2.5), 3.0)


@kernel
def _load(spectrum: Spectra, estimates: Floats, speech: Floats, scale: float, work: Floats) -> None:
    size = np.float32(1 / math.sqrt(scale))
    for f in range(BINS):
        turned = spectrum[f] * _ROTATION[f]
        work[_REAL, f + _PAD], work[_IMAGINARY, f + _PAD] = size * turned.real, size * turned.imag
        work[_OTHER_POWER, f + _PAD] = estimates[1, f] + np.float32(1.3) * speech[f]


@kernel
def _unload(work: Floats, scale: float, spectrum: Spectra, rows: Floats) -> None:
    for f in range(BINS):
        # Above the Nyquist frequency of sound at a low rate there is nothing to subtract from.
        if spectrum[f] != 0:
            spectrum[f] = (
                complex(work[_REAL, f + _PAD], work[_IMAGINARY, f + _PAD]) * _ROTATION[f].conjugate() * math.sqrt(scale)
            )
    for f in range(BINS):
        left = max(
            rows[0, f] - np.float32(scale) * work[_REMOVED_POWER, f + _PAD], np.float32(_LEAST_LEFT) * rows[0, f]
        )
        rows[2, f] *= (left + rows[1, f]) / (rows[0, f] + rows[1, f] + np.float32(1e-37))
        rows[0, f] = left


class Canceller:
    """Follows and subtracts the lines of a `prediction` through consecutive frames."""

    def __init__(self, prediction: Prediction) -> None:
        pitch, shape = prediction.pitch, prediction.levels.shape[1:]
        self._lines = (pitch.pitches, pitch.mapped, prediction.levels, prediction.response)
        self._state = (
            np.zeros((*shape, 2), np.complex128),  # amplitudes, now and as forecast
            np.ones((*shape, 2)),  # their variances
            np.zeros((shape[0], HARMONICS + 1)),  # the log of how much faster each line fades, and then all together
            np.zeros(shape[0]),  # the last pitches
            np.zeros(shape),  # each line's RMS amplitude, zero if it is left alone
            np.zeros(shape, np.int64),  # its position, in 1 / `_PHASES` bins
        )
        self._work = np.zeros((4, BINS + _TAPS), np.float32)
        self._frames = 0

    def cancel(self, spectrum: Spectra, rows: Floats, estimates: Floats, speech: Floats, scale: float) -> None:
        """Change `spectrum` and its noise `rows` (3, BINS). `estimates` and `speech` are the NMF's, over `scale`."""
        self._frames += 1
        self._work.fill(0)
        _load(spectrum, estimates, speech, scale, self._work)
        _advance(self._state, self._work, estimates, self._lines)
        _correct(self._state, self._work, self._frames % _CHECK_PERIOD == 0)
        _unload(self._work, scale, spectrum, rows)
