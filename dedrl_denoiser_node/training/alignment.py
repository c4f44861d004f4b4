"""Put ground truth on the IMU's clock and in the IMU's frame, by matching the turns that both saw."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import minimize_scalar
from scipy.signal import correlate, correlation_lags
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.training.stretches import Truth, rows_of, seconds, usable_rows
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.samples import ImuSamples, Poses

OWN_MISALIGNMENT = 1.5  # degrees: up to here a rotation is as likely the gyro's own error, which the model must learn
_GRID = 0.05  # s
_WINDOW = 4  # grid steps in each turn that is compared
_NEAR = 1.0  # s: offsets tried first, since repetitive motion also matches a whole period away
_LEAST_MOTION = 0.02  # rad/s
_LEAST_TURNS = 20
_LONGEST = 86_400  # s


@dataclass(frozen=True)
class Alignment:
    """`offset` seconds are added to the truth's stamps. `mounting` turns IMU vectors into the truth's body frame.

    `remounted` says that the mounting turns this recording's rates by more than `OWN_MISALIGNMENT`.
    """

    offset: float
    mounting: Rotation
    remounted: bool = False
    measured: bool = True  # False: there was too little motion to tell, and nothing is changed

    @property
    def angle(self) -> float:
        """The size of the mounting rotation, in degrees."""
        return float(np.degrees(self.mounting.magnitude()))

    def apply(self, truth: Poses, remount: bool | None = None) -> Poses:
        """Shift the truth's stamps, and turn it if `remount` says so or, by default, if it is `remounted`."""
        attitudes = truth.attitudes
        if self.remounted if remount is None else remount:
            attitudes = (Rotation.from_quat(attitudes[:, [1, 2, 3, 0]]) * self.mounting).as_quat()[:, [3, 0, 1, 2]]
        return Poses(truth.stamps + round(self.offset * 1e9), attitudes, truth.positions)

    def summary(self) -> dict[str, object]:
        """JSON data."""
        return {"offset_s": self.offset, "mounting_wxyz": self.mounting.as_quat()[[3, 0, 1, 2]].tolist()}

    def __str__(self) -> str:
        if not self.measured:
            return "too little motion to align the truth by this recording"
        x, y, z = self.mounting.as_rotvec(degrees=True).round(2) + 0.0
        return (
            f"the truth's stamps are {abs(self.offset) * 1e3:.1f} ms {'early' if self.offset > 0 else 'late'}, and its "
            f"mounting rotation is {self.angle:.2f}° (as a vector: {x:.2f}°, {y:.2f}°, {z:.2f}°)"
        )


def clock_shift(imu: ImuSamples, truth: Poses) -> int:
    """Nanoseconds that bring truth on a wholly different clock near the IMU's. Zero if their spans overlap."""
    overlap = truth.stamps[0] < imu.stamps.max() and imu.stamps.min() < truth.stamps[-1]
    return 0 if overlap else int(imu.stamps[0] - truth.stamps[0])


def align(imu: ImuSamples, truth: Poses) -> Alignment:
    """Estimate the time offset and the mounting rotation. Rates are in rad/s; the gyro's bias does not matter.

    Raises a `RecordingError` if the two do not show the same motion.
    """
    imu = rows_of(imu, usable_rows(imu))
    if len(imu.stamps) < _LEAST_TURNS:
        return Alignment(0.0, Rotation.identity(), measured=False)
    shift = clock_shift(imu, truth)
    turns = _Turns(imu, Poses(truth.stamps + shift, truth.attitudes, truth.positions))
    if not turns.lively:
        return Alignment(0.0, Rotation.identity(), measured=False)
    lags, match = turns.correlation()
    guesses = [lags[np.argmax(match)], lags[np.argmax(np.where(np.abs(lags) <= _NEAR, match, -1))]]
    far, near = (
        minimize_scalar(turns.mismatch, bounds=(guess - 2 * _GRID, guess + 2 * _GRID), options={"xatol": 2e-5})
        for guess in guesses
    )
    best = far if far.fun < near.fun / 2 else near
    if best.fun > 0.5:
        raise RecordingError("the ground truth and the gyro do not show the same motion at any time offset")
    return Alignment(float(best.x) + shift * 1e-9, *turns.mounting(best.x))


class _Turns:
    """Mean body rates over short windows, as the truth and the gyro measured them."""

    def __init__(self, imu: ImuSamples, poses: Poses) -> None:
        origin = int(imu.stamps[0])
        self._times = seconds(imu.stamps, origin)
        self._angles = cumulative_trapezoid(imu.rates, self._times, axis=0, initial=0)
        if max(self._times[-1], (poses.stamps[-1] - poses.stamps[0]) * 1e-9) > _LONGEST:
            raise RecordingError("its stamps span more than a day: split it where the clock jumps")
        truth = Truth(poses)
        grid = np.arange(poses.stamps[0], poses.stamps[-1], round(_GRID * 1e9))
        attitudes, known = truth.attitudes(np.r_[grid, np.full(_WINDOW, grid[-1])]), truth.known(grid)
        self._starts = seconds(grid, origin)
        self._true = (attitudes[:-_WINDOW].inv() * attitudes[_WINDOW:]).as_rotvec() / (_WINDOW * _GRID)
        self._known = known & np.r_[known, np.zeros(_WINDOW, bool)][_WINDOW:]

    @property
    def lively(self) -> bool:
        """Whether there is motion to match. A gyro that is still while the truth moves counts, and fails later."""
        if self._known.sum() < _LEAST_TURNS:
            return False
        true, (measured, _) = self._true[self._known], self._measured(self._starts[self._known])
        # A still body's truth is noisy, so it takes far more motion there to outweigh a still gyro.
        return bool(_spread(true) > _LEAST_MOTION * (1 if _spread(measured) > _LEAST_MOTION else 10))

    def _measured(self, starts: Floats) -> tuple[Floats, Booleans]:
        ends = starts + _WINDOW * _GRID
        turns = [np.interp(ends, self._times, axis) - np.interp(starts, self._times, axis) for axis in self._angles.T]
        return np.stack(turns, axis=1) / (_WINDOW * _GRID), (starts >= 0) & (ends <= self._times[-1])

    def correlation(self) -> tuple[Floats, Floats]:
        """Every offset on the grid, and a measure of its match that no mounting rotation changes."""
        measured, _ = self._measured(np.arange(0, self._times[-1], _GRID))
        measured -= measured.mean(axis=0)
        true = self._true - self._true[self._known].mean(axis=0)
        # A tracker that mistakes one marker for another reports a turn faster than any that the gyro saw.
        true *= (self._known & (np.linalg.norm(true, axis=1) < 2 * np.linalg.norm(measured, axis=1).max()))[:, None]
        match = np.sum([correlate(a, b, method="fft") ** 2 for a in measured.T for b in true.T], axis=0)
        return correlation_lags(len(measured), len(true)) * _GRID - self._starts[0], match

    def _pairs(self, offset: float) -> tuple[Floats, Floats] | None:
        """The gyro's and the truth's rates about their means, without the tenth that a linear map fits worst."""
        measured, inside = self._measured(self._starts + offset)
        rows = inside & self._known
        if rows.sum() < _LEAST_TURNS:
            return None
        measured, true = measured[rows], self._true[rows]
        kept = np.ones(len(true), bool)
        for _ in range(3):
            measured, true = measured - measured[kept].mean(axis=0), true - true[kept].mean(axis=0)
            errors = np.linalg.norm(_residuals(measured, true, kept), axis=1)
            kept = errors <= np.quantile(errors, 0.9)
        return measured[kept], true[kept]

    def mismatch(self, offset: float) -> float:
        """The share of the truth's variance that no linear map of the gyro explains."""
        pairs = self._pairs(offset)
        return float(np.sum(_residuals(*pairs) ** 2) / (np.sum(pairs[1] ** 2) + 1e-30)) if pairs else 1.0

    def mounting(self, offset: float) -> tuple[Rotation, bool]:
        """The rotation in that linear map, and whether it matters. Where the motion does not reveal it, it is small."""
        pairs = self._pairs(offset)
        assert pairs
        measured, true = pairs
        scale = _spread(true) / _spread(measured)
        if not 0.5 < scale < 2:
            raise RecordingError(f"the ground truth turns {scale:.3g} times as fast as the gyro: check its units")
        prior = 3 * np.sum(_residuals(measured, true) ** 2) + 1e-9 * np.sum(true**2)
        rigid = _nearest_rotation(true.T @ measured + prior * np.eye(3))
        # The rigid fit takes unequal scale errors for a rotation. A free map that leans towards it does not.
        free = (true.T @ measured + prior * rigid) @ np.linalg.inv(measured.T @ measured + prior * np.eye(3))
        if np.linalg.det(free) < -0.25:
            raise RecordingError("the gyro's axes are a mirror image of the ground truth's: one has the wrong sign")
        mounting = Rotation.from_matrix(_nearest_rotation(free))
        # Judged by its effect: on a wheeled robot the rotation about the vertical is poorly known, and changes little.
        effect = np.degrees(_spread(mounting.apply(measured) - measured) / _spread(measured))
        return mounting, bool(effect > OWN_MISALIGNMENT)


def _spread(rates: Floats) -> float:
    return float(np.linalg.norm(rates.std(axis=0)))


def _residuals(measured: Floats, true: Floats, fitted: Booleans | slice = slice(None)) -> Floats:
    residuals: Floats = true - measured @ np.linalg.lstsq(measured[fitted], true[fitted], rcond=None)[0]
    return residuals


def _nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    rotation: Floats = left * [1, 1, np.linalg.det(left @ right)] @ right
    return rotation
