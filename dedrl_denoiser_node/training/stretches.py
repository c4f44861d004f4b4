"""An IMU log as unbroken stretches of time, and the ground truth at their samples."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation, Slerp

from dedrl_denoiser_node.attitude.clock import LONGEST_BRIDGE
from dedrl_denoiser_node.network import LONGEST_STEP
from selfnoise_common.arrays import Booleans, Floats, Integers
from selfnoise_common.jit import kernel
from selfnoise_common.samples import ImuSamples, Poses

_IMU_GAP = 5.0  # mean steps
_TRUTH_GAP = 2.5  # median steps
_FASTEST = 100.0  # rad/s
_HARDEST = 2000.0  # m/s²


def seconds(stamps: Integers, origin: int) -> Floats:
    return (stamps - origin) * 1e-9


def rows_of(imu: ImuSamples, rows: slice | Integers | Booleans) -> ImuSamples:
    return ImuSamples(imu.stamps[rows], imu.rates[rows], imu.accelerations[rows], imu.frame)


def usable_rows(imu: ImuSamples) -> Integers:
    """The rows with possible readings and rising stamps. A stamp that is far from its neighbours is left out."""
    sane = (np.abs(imu.rates) < _FASTEST) & (np.abs(imu.accelerations) < _HARDEST)
    rows = np.flatnonzero(sane.all(axis=1))
    stamps = imu.stamps[rows]
    rows = rows[np.abs(stamps - median_filter(stamps, 5, mode="mirror")) < LONGEST_STEP * 1e9]
    stamps = imu.stamps[rows]
    rising: Integers = rows[np.diff(np.maximum.accumulate(stamps), prepend=stamps[:1] - 1) > 0]
    return rising


def unbroken_stretches(imu: ImuSamples) -> list[ImuSamples]:
    """Split where samples were lost, since the rotation over such a gap is unknown. Stamps must rise."""
    steps = np.diff(imu.stamps) * 1e-9
    if not len(steps):
        return []
    # Not the median, which is tiny for a driver that sends its samples in bursts.
    usual = np.minimum(steps, np.quantile(steps, 0.99)).mean()
    longest = min(max(_IMU_GAP * usual, 2 * np.quantile(steps, 0.95), LONGEST_BRIDGE), LONGEST_STEP)
    edges = [0, *(np.flatnonzero(steps > longest) + 1), len(imu.stamps)]
    return [rows_of(imu, slice(start, end)) for start, end in pairwise(edges) if end - start > 1]


class Truth:
    """Ground truth at any time. It is `known` inside its span, except in the gaps where the tracker lost the body."""

    def __init__(self, poses: Poses) -> None:
        self._origin, self._positions = int(poses.stamps[0]), poses.positions
        self._times = seconds(poses.stamps, self._origin)
        self._slerp = Slerp(self._times, Rotation.from_quat(poses.attitudes[:, [1, 2, 3, 0]]))
        steps = np.diff(self._times)
        self._measured = steps < _TRUTH_GAP * np.median(steps)

    def known(self, stamps: Integers) -> Booleans:
        times = seconds(stamps, self._origin)
        step = np.clip(np.searchsorted(self._times, times) - 1, 0, len(self._measured) - 1)
        known: Booleans = self._measured[step] & (times >= 0) & (times <= self._times[-1])
        return known

    def attitudes(self, stamps: Integers) -> Rotation:
        return self._slerp(np.clip(seconds(stamps, self._origin), 0, self._times[-1]))

    def positions(self, stamps: Integers) -> Floats:
        times = seconds(stamps, self._origin)
        return np.stack([np.interp(times, self._times, axis) for axis in self._positions.T], axis=1)


def integrate(stamps: Integers, rates: Floats) -> Floats:
    """Eq. 3 from the identity, with real time steps and each step's mean rate. Returns (N, 3, 3) rotations."""
    turns = (rates[1:] + rates[:-1]) * (np.diff(stamps)[:, None] * 0.5e-9)
    return _chain(Rotation.from_rotvec(turns).as_matrix())


@kernel
def _chain(turns: Floats) -> Floats:
    chain = np.zeros((len(turns) + 1, 3, 3))
    for row in range(3):
        chain[0, row, row] = 1
    for step in range(len(turns)):
        for row in range(3):
            for column in range(3):
                for inner in range(3):
                    chain[step + 1, row, column] += chain[step, row, inner] * turns[step, inner, column]
    return chain


def logarithm(rotations: Floats) -> Floats:
    """The SO(3) logarithm of (N, 3, 3) rotations. scipy's checks each matrix first, which takes ten times as long."""
    sines = (rotations[:, [2, 0, 1], [1, 2, 0]] - rotations[:, [1, 2, 0], [2, 0, 1]]) / 2
    sine = np.linalg.norm(sines, axis=1) + 1e-300
    vectors: Floats = sines * (np.arctan2(sine, (np.trace(rotations, axis1=1, axis2=2) - 1) / 2) / sine)[:, None]
    return vectors
