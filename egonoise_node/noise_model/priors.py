"""A first guess at the sound of motors of which only the ratio is known. Adaptation corrects it while running."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from egonoise_node.motors import FrequencyMap
from egonoise_node.noise_model.robot import CURVES, HARMONICS, Motor, RobotSound
from egonoise_node.stft import BIN_WIDTH, BINS

_USUAL_PITCH = 100.0  # Hz
_USUAL_SPEED = 1.5  # rad/s, of a joint
_GUESSED_HARMONICS = 24
_CURVE = np.array([0, 0.2, 0.8, 0], np.float32)[:, None]


def unknown_robot() -> RobotSound:
    """A robot without motors, whose noise is strongest below 1 kHz, at no particular level."""
    return RobotSound.without_motors(
        (1 + np.arange(BINS, dtype=np.float32) / 60) ** -2, np.zeros((0, BINS), np.float32)
    )


def with_ratios(robot: RobotSound, ratios: Mapping[str, float]) -> RobotSound:
    """Give lines to the motors in `ratios` that have none. A calibrated map stays, since its levels belong to it."""
    motors, spectra, levels = list(robot.motors), list(robot.motor_spectra), list(robot.line_levels)
    for name, ratio in ratios.items():
        slope = FrequencyMap.from_ratio(ratio).slope
        if all(motor.name != name for motor in motors):
            motors.append(Motor(name, False, max(_USUAL_PITCH / slope, _USUAL_SPEED)))
            spectra.append(0.3 * _CURVE * robot.mean_spectrum)
            levels.append(np.zeros((CURVES, HARMONICS), np.float32))
        m = [motor.name for motor in motors].index(name)
        if not (motors[m].slope or motors[m].throttle):
            motors[m] = replace(motors[m], slope=slope)
            pitch = slope * motors[m].top_speed / BIN_WIDTH
            places = np.minimum(pitch * np.arange(1, _GUESSED_HARMONICS + 1), BINS - 1).astype(np.int64)
            # As much power in each line as in the motor's broadband noise between two of them.
            levels[m] = np.pad(min(pitch, 10) * spectra[m][:, places], ((0, 0), (0, HARMONICS - _GUESSED_HARMONICS)))
    return replace(
        robot,
        motors=tuple(motors),
        motor_spectra=np.array(spectra, np.float32).reshape(-1, CURVES, BINS),
        line_levels=np.array(levels, np.float32).reshape(-1, CURVES, HARMONICS),
    )
