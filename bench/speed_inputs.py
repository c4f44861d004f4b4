"""Simulated input of any length and shape, for timing."""

from dataclasses import replace
from functools import cache

import numpy as np
import soxr

from egonoise_node.model import AudioModel
from egonoise_node.simulation import simulate_robot
from egonoise_node.training.calibration import calibrate
from selfnoise_cli.demo.voice import babble
from selfnoise_common.samples import MotorSamples, Scene

JOINT_RATE = 50  # Hz, as on a NAO
_PIECE = 30  # s that are simulated, and then repeated


@cache
def _piece(joints: int, take: int) -> Scene:
    """The simulator's arms are small, so this is several of them heard together."""
    times = np.arange(_PIECE * JOINT_RATE) / JOINT_RATE
    sound, columns, seed = 0.0, [], 100
    while len(columns) < joints:
        seed += 1
        arm = simulate_robot("arm", _PIECE, seed, take)
        if arm.motors and set(arm.motors.units) == {"rad"}:
            sound = sound + arm.sound.samples
            columns += [np.interp(times, arm.motors.times, np.unwrap(column)) for column in arm.motors.values.T]
    names = tuple(f"joint{number}" for number in range(joints))
    motors = MotorSamples(names, ("rad",) * joints, times, np.column_stack(columns[:joints]))
    return Scene(replace(arm.sound, samples=sound), motors)


def talking_robot(seconds: int, rate: int, joints: int) -> Scene:
    """Moving joints and a voice."""
    piece, repeats = _piece(joints, 1), -(-seconds // _PIECE)
    samples = piece.sound.samples + 0.7 * piece.sound.samples.std() * babble(_PIECE, piece.sound.rate)
    samples = np.tile(soxr.resample(samples, piece.sound.rate, rate).astype(np.float32), repeats)[: seconds * rate]
    rows = seconds * JOINT_RATE
    values = np.tile(piece.motors.values, (repeats, 1))[:rows]
    motors = replace(piece.motors, times=np.arange(rows) / JOINT_RATE, values=values)
    return Scene(replace(piece.sound, samples=samples, rate=rate), motors)


@cache
def audio_model(joints: int) -> AudioModel:
    """A calibration in which the joints' ratios are given, so that every one of them is followed."""
    scene = _piece(joints, 0)
    return AudioModel(robot=calibrate([scene], ratios(joints)).robot)


def ratios(joints: int) -> dict[str, float]:
    return {f"joint{number}": 400.0 + 10 * number for number in range(joints)}
