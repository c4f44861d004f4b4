"""The fundamentals of a whole recording, refined from its sound. Frequencies and widths are in bins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from egonoise_node.noise_model import peaks
from egonoise_node.noise_model.lines import INDEPENDENT
from egonoise_node.noise_model.pitch import map_speeds, tabulate
from egonoise_node.noise_model.robot import HARMONICS, Motor
from selfnoise_common.arrays import Floats

_SPAN = 1.2  # frames, of the Gaussian over which an error in pitch is taken to be constant
_NEWS = 3 * INDEPENDENT  # only every second frame is used
_JITTERS, _WIDTHS = (0.0025, 0.02), (0.0007, 0.03)


class Tracks:
    """`pitches` and `widths` (T, M) of `motors`, which start from their `motion` (T, M, 3) alone."""

    def __init__(self, motors: Sequence[Motor], motion: Floats, power: Floats) -> None:
        self.motors, self._motion, self.salience = list(motors), motion, np.empty_like(power)
        peaks.find_salience(power, self.salience)
        self._mapped = np.empty((3, *motion.shape[:2]))
        self._scales, self._errors = np.ones(motion.shape[:2]), np.zeros(motion.shape[:2])
        self._precisions = np.zeros(motion.shape[:2])
        self._place()
        for m, motor in enumerate(motors):
            if motor.throttle and motor.slope:
                self._scales[:, m] = _throttle_scales(self.salience, self.pitches[:, m].copy())
        self._place()

    def _place(self) -> None:
        table = tabulate(self.motors)
        map_speeds(table, self._motion, self._mapped)
        mapped, deviations, sweeps = self._mapped
        self.pitches = np.maximum(mapped * self._scales + self._errors, 0) * (mapped > 0)
        self._variances = deviations**2 / (1 + deviations**2 * self._precisions)
        self.widths = np.sqrt((table[:, 3] * mapped) ** 2 + sweeps**2 + self._variances)

    def correct(self, moves: Floats) -> None:
        """One Gauss-Newton step with the `moves` of `lines.collect`, for the pitches, the jitters and the widths."""
        (gradient, curvature), (width_gradient, width_curvature) = moves * _NEWS
        mapped, deviations, _ = self._mapped
        total = _SPAN * np.sqrt(2 * np.pi)
        self._precisions = total * gaussian_filter1d(curvature, _SPAN, axis=0)
        target = total * gaussian_filter1d(gradient + curvature * self._errors, _SPAN, axis=0)
        seen = deviations**2 * self._precisions / (1 + deviations**2 * self._precisions)
        self._errors = target * deviations**2 * (1 - seen)
        # MacKay's update: the errors found should be as large as the prior expects of those that can be seen.
        growths = (np.square(self._errors / (deviations + 1e-9)).sum(axis=0) + 1) / (seen.sum(axis=0) + 1)
        steps = (width_gradient * mapped**2).sum(axis=0) / ((width_curvature * mapped**4).sum(axis=0) + 1e-9)
        for m, motor in enumerate(self.motors):
            jitter = np.clip(motor.jitter * np.sqrt(growths[m]), *_JITTERS)
            width = np.clip(motor.width * np.sqrt(np.clip(1 + 0.7 * steps[m] / motor.width**2, 0.5, 2)), *_WIDTHS)
            self.motors[m] = replace(motor, jitter=float(jitter), width=float(width))
        self._place()


def _throttle_scales(salience: Floats, pitches: Floats) -> Floats:
    levels, background = np.ones((len(salience), HARMONICS), np.float32), np.ones_like(salience)
    return peaks.search_scale(salience, pitches, levels, background, np.zeros(len(peaks.SCALES)))
