"""A first guess at the sound of motors of which only the ratio is known. Adaptation corrects it while running."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from egonoise_node.motors import FrequencyMap, match_name
from egonoise_node.noise_model.robot import Motor, RobotSound
from egonoise_node.stft import BIN_WIDTH, BINS
from selfnoise_common.arrays import Booleans
from selfnoise_common.limits import check_motor_count

_USUAL_PITCH = 100.0  # Hz
_USUAL_SPEED = 1.5  # rad/s, of a joint
_GUESSED_HARMONICS = 24
_CURVE = np.array([0, 0.2, 0.8, 0], np.float32)[:, None]


def unknown_robot() -> RobotSound:
    """A robot without motors, whose noise is strongest below 1 kHz, at no particular level."""
    return RobotSound.without_motors(
        (1 + np.arange(BINS, dtype=np.float32) / 60) ** -2, np.zeros((0, BINS), np.float32)
    )


def with_ratios(robot: RobotSound, ratios: Mapping[str, float]) -> tuple[RobotSound, Booleans]:
    """Guess lines for the motors that have a ratio but no lines, and say which (M,) those are.

    A calibrated map stays as it is, since its levels belong to it.
    """
    known = [motor.name for motor in robot.motors]
    slopes = {match_name(name, known): FrequencyMap.from_ratio(ratio).slope for name, ratio in ratios.items()}
    new = [Motor(name, False, max(_USUAL_PITCH / slopes[name], _USUAL_SPEED)) for name in slopes if name not in known]
    motors = [m if m.slope or m.throttle else replace(m, slope=slopes.get(m.name, 0.0)) for m in (*robot.motors, *new)]
    check_motor_count(len(motors), "the model with the ratios")
    share = 0.05 if known else 1.0  # a calibration with a log has probably met the loud motors
    spectra = np.concatenate([robot.motor_spectra, np.tile(share * _CURVE * robot.mean_spectrum, (len(new), 1, 1))])
    levels = np.pad(robot.line_levels, ((0, len(new)), (0, 0), (0, 0)))
    guessed = np.array([motor.slope > 0 for motor in motors], np.bool_) & ~levels.any(axis=(1, 2))
    for m in np.flatnonzero(guessed):
        pitch = max(motors[m].slope * motors[m].top_speed + motors[m].offset, 0) / BIN_WIDTH
        places = np.minimum(pitch * np.arange(1, _GUESSED_HARMONICS + 1), BINS - 1).astype(np.int64)
        # As much power in each line as in the motor's broadband noise between two of them.
        levels[m, :, :_GUESSED_HARMONICS] = min(pitch, 10) * spectra[m][:, places]
    return replace(robot, motors=tuple(motors), motor_spectra=spectra, line_levels=levels), guessed
