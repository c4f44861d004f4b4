"""Refining each motor's fundamental from the sound. Frequencies and widths are in bins.

The motor data gives a fundamental and its standard deviation σ. The true one is taken to be z · σ away from it, where
z wanders with unit variance, and an extended Kalman filter follows z. A throttle also has a slow scale, searched over
a wide range, since a sagging battery changes its whole map.
"""

import math
from collections.abc import Sequence

import numpy as np

from egonoise_node.noise_model import peaks
from egonoise_node.noise_model.lines import FRAME_SPREAD, INDEPENDENT, LOWEST
from egonoise_node.noise_model.robot import Motor
from egonoise_node.stft import BIN_WIDTH, BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

MEMORY = 0.95  # of z, per frame
_WIDTH_DRIFT, _WIDTH_MEMORY = 0.004, 0.998  # of the log of the squared width, per frame


def tabulate(motors: Sequence[Motor]) -> Floats:
    """(M, 4): slope and offset in bins, jitter and width, for the kernels."""
    rows = [(motor.slope / BIN_WIDTH, motor.offset / BIN_WIDTH, motor.jitter, motor.width) for motor in motors]
    return np.array(rows, np.float64).reshape(len(motors), 4)


@kernel
def map_speeds(motors: Floats, motion: Floats, mapped: Floats) -> None:
    """Eq. 2. Fill `mapped` (3, T, M) with each fundamental, its σ, and how far it sweeps in `FRAME_SPREAD`."""
    for t in range(len(motion)):
        for m in range(len(motors)):
            pitch = motors[m, 0] * motion[t, m, 0] + motors[m, 1]
            if motion[t, m, 0] > 0 and LOWEST < pitch < BINS:
                mapped[0, t, m] = pitch
                mapped[1, t, m] = math.hypot(motors[m, 2] * pitch, motors[m, 0] * motion[t, m, 2])
                mapped[2, t, m] = abs(motors[m, 0] * motion[t, m, 1]) * FRAME_SPREAD
            else:
                mapped[0, t, m] = mapped[1, t, m] = mapped[2, t, m] = 0.0


@kernel
def _predict(motors: Floats, mapped: Floats, state: Floats, pitches: Floats, widths: Floats) -> None:
    for m in range(len(motors)):
        pitch, deviation, sweep = mapped[0, 0, m], mapped[1, 0, m], mapped[2, 0, m]
        state[m, 0], state[m, 1] = MEMORY * state[m, 0], 1 - MEMORY**2 * (1 - state[m, 1])
        pitches[0, m] = min(max(pitch + deviation * state[m, 0], 0.0), BINS)
        own = (motors[m, 3] * pitch) ** 2 * math.exp(state[m, 2])
        widths[0, m] = math.sqrt(own + sweep * sweep + deviation * deviation * state[m, 1])


@kernel
def _correct(motors: Floats, mapped: Floats, moves: Floats, state: Floats) -> None:
    for m in range(len(motors)):
        deviation = mapped[1, 0, m]
        state[m, 1] = 1 / (1 / state[m, 1] + INDEPENDENT * moves[0, 1, 0, m] * deviation * deviation)
        state[m, 0] = min(max(state[m, 0] + state[m, 1] * INDEPENDENT * moves[0, 0, 0, m] * deviation, -4.0), 4.0)
        own = (motors[m, 3] * mapped[0, 0, m]) ** 2 * math.exp(state[m, 2])
        state[m, 3] = 1 / (1 / min(state[m, 3] + _WIDTH_DRIFT, 1.0) + INDEPENDENT * moves[1, 1, 0, m] * own * own)
        step = min(max(state[m, 3] * INDEPENDENT * moves[1, 0, 0, m] * own, -0.3), 0.3)
        state[m, 2] = min(max(_WIDTH_MEMORY * state[m, 2] + step, -5.0), 3.0)


class PitchTracker:
    """Follows the fundamentals of `motors` from frame to frame.

    `pitches` and `widths` are (1, M), and `mapped` is that of `map_speeds`.
    """

    def __init__(self, motors: Sequence[Motor]) -> None:
        self._motors = tabulate(motors)
        self._state = np.tile([0.0, 1.0, 0.0, 1.0], (len(motors), 1))  # z and the log width², each with its variance
        self._evidence = {
            m: np.zeros(len(peaks.SCALES)) for m, motor in enumerate(motors) if motor.throttle and motor.slope
        }
        self.mapped = np.zeros((3, 1, len(motors)))
        self._salience = np.zeros((1, BINS), np.float32)
        self.pitches, self.widths = np.zeros((2, 1, len(motors)))

    def predict(self, motion: Floats, power: Floats, levels: Floats, background: Floats) -> None:
        """Start a frame of `power` (1, BINS), with lines of `levels` (1, M, I) over `background` (1, BINS)."""
        map_speeds(self._motors, motion, self.mapped)
        if self._evidence:
            peaks.find_salience(power, self._salience)
        for m, evidence in self._evidence.items():
            pitch = self.mapped[0, :, m]
            pitch *= peaks.search_scale(self._salience, pitch, levels[:, m], background, evidence)
        _predict(self._motors, self.mapped, self._state, self.pitches, self.widths)

    def correct(self, moves: Floats) -> None:
        """Finish the frame, with the `moves` that `lines.collect` found."""
        _correct(self._motors, self.mapped, moves, self._state)
