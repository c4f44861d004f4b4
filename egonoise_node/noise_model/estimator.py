"""The streaming noise estimate."""

import math
from collections.abc import Mapping

import numpy as np

from egonoise_node import stft
from egonoise_node.motors import MotorTracker
from egonoise_node.noise_model.adaptation import Level, compare
from egonoise_node.noise_model.cancellation import Canceller
from egonoise_node.noise_model.factorisation import FrameFactorisation
from egonoise_node.noise_model.prediction import Prediction
from egonoise_node.noise_model.priors import unknown_robot, with_ratios
from egonoise_node.noise_model.robot import RobotSound
from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.findings import Finding
from selfnoise_common.jit import kernel
from selfnoise_common.samples import MotorSamples

_FILLING = stft.FRAME // stft.HOP - 1  # frames that reach back before the first sample
_LEAST_POWER, _MOST_POWER = 1e-24, 1e24
_LOUDEST = 1e12  # times the noise's level, which keeps every product inside float32
# The speech dictionary also takes up noise that was not predicted, so a rough prediction believes it less.
_SPEECH_TRUST, _ROUGH_SPEECH_TRUST = 0.8, 0.4
_FIRST_IMPRESSION = 30  # frames in which an uncalibrated model takes most of what it hears for noise


@kernel
def _known_share(motion: Floats, importance: Floats) -> float:
    total = 0.0
    for m in range(len(importance)):
        if motion[0, m, 0] >= 0:
            total += importance[m]
    return total


@kernel
def _rescale(power: Floats, factor: float, relative: Floats) -> None:
    for f in range(BINS):
        relative[f] = min(power[f] * factor, _LOUDEST)


@kernel
def _restore(prediction: Floats, fitted: Floats, scale: float, rows: Floats) -> None:
    for f in range(BINS):
        rows[0, f], rows[1, f], rows[2, f] = scale * prediction[0, f], scale * prediction[1, f], scale * fitted[f]


class NoiseEstimator:
    """The power of a robot's noise in each frame of `stft`, from its calibration, its motor data and the sound.

    `ratios` (cycles per revolution) stand in for the calibration of motors that have none. With neither, or with
    ratios alone and no motor data, the estimates are zero.
    """

    def __init__(self, robot: RobotSound | None = None, ratios: Mapping[str, float] | None = None) -> None:
        self._calibrated = robot is not None
        measured = {motor.name for motor in robot.motors} if robot else set()
        self._robot, self._guessed = with_ratios(robot or unknown_robot(), ratios or {})
        motors = self._robot.motors
        optional = [motor.name for motor in motors if motor.name not in measured]
        self._tracker = MotorTracker([m.name for m in motors], [m.name for m in motors if m.throttle], optional)
        # The speeds are of use as long as those of the louder half of the calibrated motors are known.
        loudness = self._robot.motor_spectra.sum(axis=(1, 2)) + self._robot.line_levels.sum(axis=(1, 2))
        self._importance = loudness * np.where([motor.name in measured for motor in motors], 1.0, 1e-6)
        self._needed = 0.5 * float(self._importance[: len(measured)].sum())
        self._time, self._until = np.zeros(1), np.zeros(1)
        self._rows, self._noise = np.zeros((3, BINS), np.float32), np.zeros(BINS, np.float32)
        self._power, self._fields = np.zeros((1, BINS), np.float32), np.zeros((2, 1, BINS), np.float32)
        self.reset()
        self._compile()

    def _compile(self) -> None:
        self.step(0.0, np.ones(BINS, np.float32))
        for _ in range(_FILLING + 1):
            if self._robot.motors:
                self._estimate(np.ones((1, len(self._robot.motors), 3)), np.ones(BINS, np.float32))
                self.cancel(np.ones(BINS, np.complex64))
            if self._calibrated:
                self._estimate(None, np.ones(BINS, np.float32))
        self.reset()

    def reset(self, keep_motors: bool = False) -> None:
        """Forget all input. `keep_motors` spares the motor data, which may already be that of the sound to come."""
        if not keep_motors:
            self._tracker.reset()
        robot = self._robot
        self._prediction = Prediction(robot, not self._calibrated, self._guessed)
        self._residual = FrameFactorisation(robot.residual_dictionary)
        self._whole = FrameFactorisation(robot.whole_dictionary)
        self._canceller = Canceller(self._prediction)
        self._level = Level(float(robot.mean_spectrum.mean()), known=self._calibrated)
        self._frames, self._scale, self._has_lines = 0, 1.0, False

    def add_motors(self, samples: MotorSamples) -> None:
        self._tracker.add(samples)

    def findings(self) -> list[Finding]:
        """What is wrong with the motor data."""
        return self._tracker.findings()

    @property
    def fundamentals(self) -> dict[str, float]:
        """Those of the last frame in Hz, for each motor that has lines and is turning."""
        pitches = zip(self._robot.motors, self._prediction.pitch.pitches[0].tolist(), strict=True)
        return {motor.name: pitch * stft.BIN_WIDTH for motor, pitch in pitches if pitch > 0 and self._has_lines}

    def step(self, end_time: float, power: Floats) -> Floats:
        """Estimate the noise in the frame of `power` (BINS,) that ends at `end_time`, on the motors' clock.

        Returns (3, BINS), valid until the next call: the predicted lines, the predicted broadband noise, and the whole
        noise after the NMF has fitted this frame.
        """
        motion = None
        if self._robot.motors:
            self._time[0], self._until[0] = end_time - stft.CENTRE_LAG - self._robot.lag, end_time
            motion = self._tracker.motion(self._time, self._until)
            if not _known_share(motion, self._importance) > self._needed:
                motion = None
        self._has_lines = False
        if (motion is None and not self._calibrated) or not _LEAST_POWER < np.add.reduce(power) < _MOST_POWER:
            self._rows[:] = 0
        else:
            self._estimate(motion, power)
        return self._rows

    def cancel(self, spectrum: Spectra) -> None:
        """Subtract the lines from the complex64 `spectrum` of the frame just estimated, and lower its estimates."""
        if self._has_lines:
            self._canceller.cancel(spectrum, self._rows, self._residual.prediction, self._residual.speech, self._scale)

    def _estimate(self, motion: Floats | None, power: Floats) -> None:
        prediction, level, relative = self._prediction, self._level, self._power[0]
        self._frames += 1
        self._has_lines, filling = motion is not None, self._frames <= _FILLING
        if filling and not self._calibrated:
            level.log = math.log(power.mean())
        _rescale(power, math.exp(-level.log), relative)
        if motion is None:
            prediction.from_mean()
        else:
            prediction.from_motion(motion, self._power, level.close)
        nmf, noise = self._residual if self._has_lines else self._whole, self._noise
        prediction.add_up(nmf.prediction, noise)
        if not filling and level.jump(relative, noise):
            _rescale(power, math.exp(-level.log), relative)

        nmf.fit(relative)
        self._scale = math.exp(level.log)
        _restore(nmf.prediction, nmf.noise, self._scale, self._rows)
        if filling:
            return

        trust = _SPEECH_TRUST if self._calibrated and self._has_lines else _ROUGH_SPEECH_TRUST
        if not self._calibrated:
            trust *= min(self._frames / _FIRST_IMPRESSION, 1.0) ** 2
        compare(relative, noise, nmf.speech, trust, self._fields)
        level.learn(noise, self._fields)
        if self._has_lines:
            prediction.learn_motion(self._fields)
        else:
            prediction.learn_mean(self._fields)
