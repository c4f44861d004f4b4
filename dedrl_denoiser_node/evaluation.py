"""The paper's measures of an attitude against the ground truth: the absolute error (Eq. 4) and the relative one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import GyroModel
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.training.runs import Run
from dedrl_denoiser_node.training.stretches import Truth, integrate, seconds
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError

DISTANCES = (8, 16, 24, 34, 42)  # m
AXES = ("roll", "pitch", "yaw")
_PATH_PERIOD = 0.1  # s between the points of the path: at the full rate, the tracker's jitter would add to its length


@dataclass(frozen=True)
class Errors:
    """One estimate's errors in degrees, as rotation vectors about the world's x (roll), y (pitch) and z (yaw)."""

    times: Floats  # (N,) s since the first true attitude
    absolute: Floats  # (N, 3)
    relative: dict[int, Floats]  # (M, 3) for each distance that was travelled

    def rms(self) -> dict[str, float]:
        """Eq. 4, in total and by axis. The squares of the axes add up to the square of the total."""
        squares = np.mean(self.absolute**2, axis=0)
        return {"total": float(np.sqrt(squares.sum())), **dict(zip(AXES, np.sqrt(squares).tolist(), strict=True))}

    def summary(self) -> dict[str, Any]:
        """JSON data: `rms`, and the mean and median relative error over each distance."""
        relative = {}
        for distance, errors in self.relative.items():
            sizes = {"total": np.linalg.norm(errors, axis=1), "yaw": np.abs(errors[:, 2])}
            relative[str(distance)] = {
                name: {"mean": float(size.mean()), "median": float(np.median(size))} for name, size in sizes.items()
            }
        return {"absolute": self.rms(), "relative": relative}


class Reference:
    """A run's ground truth at the IMU's samples, leaving out its gaps."""

    def __init__(self, run: Run) -> None:
        if run.truth is None:
            raise RecordingError(f"{run.name} has no ground truth to compare with")
        truth, self._stamps = Truth(run.truth), run.imu.stamps
        self._rows = np.flatnonzero(truth.known(self._stamps))
        if len(self._rows) < 2:
            raise RecordingError(f"the ground truth of {run.name} does not cover the time of its IMU's samples")
        stamps = self._stamps[self._rows]
        self._times, self._true = seconds(stamps, stamps[0]), truth.attitudes(stamps)
        self._points = np.unique(self._times // _PATH_PERIOD, return_index=True)[1]
        steps = np.linalg.norm(np.diff(truth.positions(stamps[self._points]), axis=0), axis=1)
        self._travelled = np.r_[0, np.cumsum(steps)]

    def open_loop(self, rates: Floats) -> Errors:
        """The errors of rates (N, 3), integrated by Eq. 3 from the first true attitude."""
        attitudes = Rotation.from_matrix(integrate(self._stamps, rates)[self._rows])
        return self._errors(self._true[0] * attitudes[0].inv() * attitudes)

    def attitude(self, wxyz: Floats) -> Errors:
        """The errors of attitudes (N, 4) that found their own tilt. Only the first heading is taken from the truth."""
        attitudes = Rotation.from_quat(wxyz[self._rows][:, [1, 2, 3, 0]])
        _, _, z, w = (self._true[0] * attitudes[0].inv()).as_quat()
        return self._errors(Rotation.from_quat([0, 0, z, w]) * attitudes)

    def _errors(self, attitudes: Rotation) -> Errors:
        misfit = attitudes * self._true.inv()
        points, relative = misfit[self._points], {}
        for distance in DISTANCES:
            ends = np.searchsorted(self._travelled, self._travelled + distance)
            starts = np.flatnonzero(ends < len(ends))
            if len(starts):
                # The misfit at the end, had the estimate been set to the truth at the start.
                relative[distance] = (points[starts].inv() * points[ends[starts]]).as_rotvec(degrees=True)
        return Errors(self._times, misfit.as_rotvec(degrees=True), relative)


def evaluate(run: Run, model: GyroModel | None, gravity_removed: bool = False) -> dict[str, Errors]:
    """The `raw` gyro's integral, the model's in open loop (`denoised`), and the default output (`filtered`)."""
    reference = Reference(run)
    errors = {"raw": reference.open_loop(run.imu.rates)}
    if model is not None:
        open_loop = GyroDenoiser(model, GyroSettings(open_loop=True))
        errors["denoised"] = reference.open_loop(open_loop.process(run.imu).rate)
    default = GyroDenoiser(model, GyroSettings(gravity_removed=gravity_removed))
    return errors | {"filtered": reference.attitude(default.process(run.imu).attitude)}
