"""The noise that `RobotSound` predicts for one frame, with gains that adapt. Powers are relative to its mean."""

import numpy as np

from egonoise_node.noise_model import lines
from egonoise_node.noise_model.adaptation import (
    BANDS,
    GAIN,
    apply_bands,
    new_gains,
    raise_gain,
    update_bands,
    update_bins,
    update_gain,
    weigh,
)
from egonoise_node.noise_model.pitch import PitchTracker
from egonoise_node.noise_model.robot import CURVES, HARMONICS, RobotSound, speed_curves
from egonoise_node.stft import BINS
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.jit import kernel

# The variance of each kind of log gain at the start, and its growth in a frame.
_BAND_PRIOR, _BAND_DRIFT = 0.2, 1e-3
_MOTOR_PRIOR, _MOTOR_DRIFT = 0.1, 3e-3
_LINE_PRIOR, _LINE_DRIFT = 0.3, 3e-3
_GUESS_DOUBT = 30.0  # times those priors
_MEMORY, _GUESS_MEMORY = 0.995, 0.9998  # per frame
_LEAST_NOISE = np.float32(1e-9)
_TOO_LOUD = 4.0
_VOWEL = 24  # frames; a voice does not hold one frequency for so long
_FAINT = 0.025  # of the noise in its bin; a weaker line is left out

# Rows of the parts of a prediction. The fresh ones are this frame's own, before the response and the echo.
_HARMONIC, _DRIVEN, _IDLE, _FRESH_HARMONIC, _FRESH_DRIVEN = range(5)


@kernel
def _mix_broadband(curves: Floats, spectra: Floats, gains: Floats, each: Floats, total: Floats) -> None:
    for f in range(BINS):
        total[f] = 0
    for m in range(len(spectra)):
        if curves[0, m, 1] == 0:
            continue
        a, b, c, d, gain = curves[0, m, 0], curves[0, m, 1], curves[0, m, 2], curves[0, m, 3], gains[m, GAIN]
        for f in range(BINS):
            each[m, f] = gain * (
                a * spectra[m, 0, f] + b * spectra[m, 1, f] + c * spectra[m, 2, f] + d * spectra[m, 3, f]
            )
            total[f] += each[m, f]


@kernel
def _mix_lines(curves: Floats, calibrated: Floats, motor_gains: Floats, line_gains: Floats, levels: Floats) -> None:
    for m in range(len(calibrated)):
        for i in range(HARMONICS):
            level = np.float32(0)
            for k in range(CURVES):
                level += curves[0, m, k] * calibrated[m, k, i]
            levels[0, m, i] = level * motor_gains[m, GAIN] * line_gains[m * HARMONICS + i, GAIN]


@kernel
def _review_lines(
    pitches: Floats, power: Floats, response: Floats, parts: Floats, gains: Floats, runs: Floats, levels: Floats
) -> None:
    """Raise the lines that have been far louder than predicted for a while, and leave out the faint ones.

    The speech dictionary takes up a line that is much too low, so its Kalman filter alone would never see it. `runs`
    (M · I, 3) holds for how many frames each has been too loud, by what factor at least, and how many frames it takes.
    """
    for m in range(levels.shape[1]):
        for i in range(HARMONICS):
            n, f = m * HARMONICS + i, int((i + 1) * pitches[0, m] + 0.5)
            if levels[0, m, i] == 0 or not 0 < f < BINS - 2:
                continue
            peak, background = 0.6 * levels[0, m, i] * response[f], parts[_DRIVEN, f] + parts[_IDLE, f]
            beside = min(power[0, max(f - 2, 0)], power[0, f + 2])
            if pitches[0, m] > 3 and power[0, f] > _TOO_LOUD * max(background + max(parts[_HARMONIC, f], peak), beside):
                runs[n, 1] = min(runs[n, 1], power[0, f] / peak) if runs[n, 0] else power[0, f] / peak
                runs[n, 0] += 1
                if runs[n, 0] >= runs[n, 2]:
                    raise_gain(gains, n, runs[n, 1])
                    runs[n, 0] = 0
            else:
                runs[n, 0], runs[n, 2] = 0, min(runs[n, 2] + 0.5, _VOWEL)
            # A line that adaptation has turned down stays in, so that it can come back.
            if peak < _FAINT * background * min(gains[n, GAIN], 1):
                levels[0, m, i] = 0


@kernel
def _echo(echo: float, response: Floats, parts: Floats) -> None:
    kept, fresh, least = np.float32(echo), np.float32(1 - echo), np.float32(1e-20)
    for f in range(BINS):
        parts[_HARMONIC, f] = kept * parts[_HARMONIC, f] + fresh * response[f] * parts[_FRESH_HARMONIC, f] + least
        parts[_DRIVEN, f] = kept * parts[_DRIVEN, f] + fresh * response[f] * parts[_FRESH_DRIVEN, f] + least


@kernel
def _times(fields: Floats, factors: Floats) -> None:
    for c in range(2):
        for f in range(BINS):
            fields[c, 0, f] *= factors[f]


@kernel
def _add_up(parts: Floats, estimates: Floats, noise: Floats) -> None:
    for f in range(BINS):
        estimates[0, f], estimates[1, f] = parts[_HARMONIC, f], parts[_DRIVEN, f] + parts[_IDLE, f] + _LEAST_NOISE
        noise[f] = estimates[0, f] + estimates[1, f]


@kernel
def _update_motors(
    curves: Floats, sums: Floats, each: Floats, fields: Floats, motor_gains: Floats, line_gains: Floats
) -> None:
    for m in range(len(each)):
        if curves[0, m, 1] == 0:
            continue
        gradient, curvature = weigh(each[m], fields)
        for i in range(HARMONICS):
            update_gain(line_gains, m * HARMONICS + i, sums[0, 0, m, i], sums[1, 0, m, i])
            gradient, curvature = gradient + sums[0, 0, m, i], curvature + sums[1, 0, m, i]
        # The parts of one motor swell and fade together, so they say less than their number.
        update_gain(motor_gains, m, 0.3 * gradient, 0.3 * curvature)


class Prediction:
    """Predicts the noise of one frame after another, and learns from how well each prediction fitted.

    Gains start less sure, and hold what they learn for longer, for a robot or motors that are only `guessed`.
    """

    def __init__(self, robot: RobotSound, guessed_robot: bool, guessed_motors: Booleans) -> None:
        unit, count = robot.mean_spectrum.mean(), len(robot.motors)
        self._echo, self.response = robot.echo, robot.response
        self._idle, self._mean = robot.idle / unit, robot.mean_spectrum / unit
        self._idle_start, self._mean_start = self._idle.copy(), self._mean.copy()
        self._spectra, self._calibrated_levels = robot.motor_spectra / unit, robot.line_levels / unit
        self._rests = np.array([motor.rest_speed for motor in robot.motors])
        self._tops = np.array([motor.top_speed for motor in robot.motors])
        doubt, memory = (_GUESS_DOUBT, _GUESS_MEMORY) if guessed_robot else (1.0, _MEMORY)
        self._idle_gains, self._mean_gains, self._driven_gains = (
            new_gains(np.full(BANDS, _BAND_PRIOR * doubt), _BAND_DRIFT, memory) for _ in range(3)
        )
        doubts, memories = np.where(guessed_motors, _GUESS_DOUBT, 1.0), np.where(guessed_motors, _GUESS_MEMORY, _MEMORY)
        self._motor_gains = new_gains(_MOTOR_PRIOR * doubts, _MOTOR_DRIFT, memories)
        self._line_gains = new_gains(_LINE_PRIOR * doubts.repeat(HARMONICS), _LINE_DRIFT, memories.repeat(HARMONICS))
        self._runs = np.zeros((count * HARMONICS, 3), np.float32)
        self._runs[:, 2] = np.where(guessed_motors, 2, _VOWEL).repeat(HARMONICS)
        self.pitch = PitchTracker(robot.motors)
        self._parts = np.zeros((5, BINS), np.float32)
        self.levels = np.zeros((1, count, HARMONICS), np.float32)
        self._flat, self._band_gains = np.ones((2, BINS), np.float32)
        self._rows = list(self._parts)
        self._curves = np.zeros((1, count, CURVES), np.float32)
        self._each = np.zeros((count, BINS), np.float32)
        self._sums, self._moves = np.zeros((2, 1, count, HARMONICS), np.float32), np.zeros((2, 2, 1, count))

    def from_mean(self) -> None:
        """Predict a frame for which the speeds are unknown."""
        self._parts[:_IDLE] = self.pitch.pitches[:] = 0
        apply_bands(self._mean_gains, self._mean, self._rows[_IDLE])

    def add_up(self, estimates: Floats, noise: Floats) -> None:
        """Put the lines and the broadband noise in `estimates` (2, BINS), and their sum in `noise`."""
        _add_up(self._parts, estimates, noise)

    def learn_mean(self, fields: Floats) -> None:
        update_bands(self._mean_gains, self._rows[_IDLE], fields)
        update_bins(self._mean, self._mean_start, self._rows[_IDLE], fields)

    def from_motion(self, motion: Floats, power: Floats, level_known: bool) -> None:
        """Predict the frame of `motion` (1, M, 3). Its `power` (1, BINS) only shows lines that are far from right,
        which can be told as long as the overall level is known."""
        if not level_known:
            self._runs[:, 0] = 0
        rows, pitch, response = self._rows, self.pitch, self.response
        speed_curves(motion, self._rests, self._tops, self._curves)
        apply_bands(self._idle_gains, self._idle, rows[_IDLE])
        _mix_broadband(self._curves, self._spectra, self._motor_gains, self._each, rows[_FRESH_DRIVEN])
        apply_bands(self._driven_gains, self._flat, self._band_gains)
        rows[_FRESH_DRIVEN] *= self._band_gains
        _mix_lines(self._curves, self._calibrated_levels, self._motor_gains, self._line_gains, self.levels)
        pitch.predict(motion, power, self.levels, self._parts[_FRESH_DRIVEN : _FRESH_DRIVEN + 1])
        _review_lines(pitch.pitches, power, response, self._parts, self._line_gains, self._runs, self.levels)
        lines.draw(lines.SHAPES, pitch.pitches, pitch.widths, self.levels, rows[_FRESH_HARMONIC][None])
        _echo(self._echo, response, self._parts)

    def learn_motion(self, fields: Floats) -> None:
        """`fields` (2, 1, BINS) holds (Y / Ŷ − 1) / Ŷ and 1 / Ŷ, turned down where there is speech. It is used up."""
        rows, pitch = self._rows, self.pitch
        update_bands(self._idle_gains, rows[_IDLE], fields)
        update_bins(self._idle, self._idle_start, rows[_IDLE], fields)
        update_bands(self._driven_gains, rows[_DRIVEN], fields)
        _times(fields, self.response)
        lines.collect(lines.SHAPES, pitch.pitches, pitch.widths, self.levels, fields, self._sums, self._moves)
        pitch.correct(self._moves)
        _times(fields, self._band_gains)
        _update_motors(self._curves, self._sums, self._each, fields, self._motor_gains, self._line_gains)
