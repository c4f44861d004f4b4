"""The noise that `RobotSound` predicts for one frame, with gains that adapt. Powers are relative to its mean."""

import numpy as np
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.jit import kernel

from egonoise_node.noise_model import lines
from egonoise_node.noise_model.adaptation import (
    BANDS,
    GAIN,
    apply_bands,
    new_gains,
    update_bands,
    update_gain,
    weigh,
)
from egonoise_node.noise_model.pitch import PitchTracker
from egonoise_node.noise_model.robot import CURVES, HARMONICS, RobotSound, speed_curves
from egonoise_node.stft import BINS

# The variance of each kind of log gain at the start, and its growth in a frame.
_BAND_PRIOR, _BAND_DRIFT = 0.2, 1e-3
_MOTOR_PRIOR, _MOTOR_DRIFT = 0.1, 3e-3
_LINE_PRIOR, _LINE_DRIFT = 0.3, 3e-3
_GUESS_DOUBT = 30.0  # times those priors
_MEMORY, _GUESS_MEMORY = 0.995, 0.9998  # per frame
_FAINT = 0.04  # of the noise in its bin; a weaker line is left out

# Rows of `Prediction.parts`.
HARMONIC, DRIVEN, IDLE, _BACKGROUND, _FRESH_HARMONIC, _FRESH_DRIVEN = range(6)


@kernel
def _mix_broadband(curves: Floats, spectra: Floats, gains: Floats, each: Floats, total: Floats) -> None:
    for f in range(BINS):
        total[f] = 0
    for m in range(len(spectra)):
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
def _drop_faint(pitches: Floats, background: Floats, line_gains: Floats, levels: Floats) -> None:
    for m in range(levels.shape[1]):
        for i in range(HARMONICS):
            # A line that adaptation has turned down stays in, so that it can come back.
            least = _FAINT * background[0, min(int((i + 1) * pitches[0, m]), BINS - 1)]
            if levels[0, m, i] < least * min(line_gains[m * HARMONICS + i, GAIN], 1):
                levels[0, m, i] = 0


@kernel
def _echo(echo: float, response: Floats, parts: Floats) -> None:
    kept, fresh, least = np.float32(echo), np.float32(1 - echo), np.float32(1e-20)
    for f in range(BINS):
        parts[HARMONIC, f] = kept * parts[HARMONIC, f] + fresh * response[f] * parts[_FRESH_HARMONIC, f] + least
        parts[DRIVEN, f] = kept * parts[DRIVEN, f] + fresh * response[f] * parts[_FRESH_DRIVEN, f] + least


@kernel
def _update_motors(sums: Floats, each: Floats, fields: Floats, motor_gains: Floats, line_gains: Floats) -> None:
    for m in range(len(each)):
        gradient, curvature = weigh(each[m], fields)
        for i in range(HARMONICS):
            update_gain(line_gains, m * HARMONICS + i, sums[0, 0, m, i], sums[1, 0, m, i])
            gradient, curvature = gradient + sums[0, 0, m, i], curvature + sums[1, 0, m, i]
        # The parts of one motor swell and fade together, so they say less than their number.
        update_gain(motor_gains, m, 0.3 * gradient, 0.3 * curvature)


class Prediction:
    """Fills `parts[HARMONIC]`, `[DRIVEN]` and `[IDLE]`, and learns from how well their sum fitted.

    Gains start less sure, and hold what they learn for longer, for a robot or motors that are only `guessed`.
    """

    def __init__(self, robot: RobotSound, guessed_robot: bool, guessed_motors: Booleans) -> None:
        unit, count = robot.mean_spectrum.mean(), len(robot.motors)
        self._echo, self.response = robot.echo, robot.response
        self._idle, self._mean = robot.idle / unit, robot.mean_spectrum / unit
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
        self.pitch = PitchTracker(robot.motors)
        self.parts = np.zeros((6, BINS), np.float32)
        self.levels = np.zeros((1, count, HARMONICS), np.float32)
        self._rows = list(self.parts)
        self._curves = np.zeros((1, count, CURVES), np.float32)
        self._each = np.zeros((count, BINS), np.float32)
        self._sums, self._moves = np.zeros((2, 1, count, HARMONICS), np.float32), np.zeros((2, 2, 1, count))

    def from_mean(self) -> None:
        """Predict a frame for which the speeds are unknown."""
        self.parts[:IDLE] = self.pitch.pitches[:] = 0
        apply_bands(self._mean_gains, self._mean, self._rows[IDLE])

    def learn_mean(self, fields: Floats) -> None:
        update_bands(self._mean_gains, self._rows[IDLE], fields)

    def from_motion(self, motion: Floats, power: Floats) -> None:
        """Predict the frame of `motion` (1, M, 3). Its `power` (1, BINS) only helps to place a throttle's lines."""
        rows, pitch, response = self._rows, self.pitch, self.response
        speed_curves(motion, self._rests, self._tops, self._curves)
        apply_bands(self._idle_gains, self._idle, rows[IDLE])
        _mix_broadband(self._curves, self._spectra, self._motor_gains, self._each, rows[_FRESH_DRIVEN])
        apply_bands(self._driven_gains, rows[_FRESH_DRIVEN], rows[_FRESH_DRIVEN])
        _mix_lines(self._curves, self._calibrated_levels, self._motor_gains, self._line_gains, self.levels)
        background = (rows[_FRESH_DRIVEN] + rows[IDLE] / response)[None]
        pitch.predict(motion, power, self.levels, background)
        _drop_faint(pitch.pitches, background, self._line_gains, self.levels)
        lines.draw(lines.SHAPES, pitch.pitches, pitch.widths, self.levels, rows[_FRESH_HARMONIC][None])
        _echo(self._echo, response, self.parts)

    def learn_motion(self, fields: Floats) -> None:
        """`fields` (2, 1, BINS) holds (Y / Ŷ − 1) / Ŷ and 1 / Ŷ, turned down where there is speech. It is used up."""
        rows, pitch = self._rows, self.pitch
        update_bands(self._idle_gains, rows[IDLE], fields)
        update_bands(self._driven_gains, rows[DRIVEN], fields)
        fields *= self.response
        lines.collect(lines.SHAPES, pitch.pitches, pitch.widths, self.levels, fields, self._sums, self._moves)
        pitch.correct(self._moves)
        for c in range(2):
            apply_bands(self._driven_gains, fields[c, 0], fields[c, 0])
        _update_motors(self._sums, self._each, fields, self._motor_gains, self._line_gains)
