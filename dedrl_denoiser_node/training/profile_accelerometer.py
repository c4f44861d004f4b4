"""The accelerometer's calibration, from ground truth."""

from dataclasses import replace

import numpy as np

from dedrl_denoiser_node.attitude.geometry import GRAVITY
from dedrl_denoiser_node.model import GyroModel
from dedrl_denoiser_node.training.stretches import Truth, seconds
from selfnoise_common.arrays import Floats
from selfnoise_common.samples import ImuSamples

Labelled = tuple[list[ImuSamples], Truth]  # a run's unbroken stretches, and its truth

_WINDOW = 2.0  # s
_MATRIX_PRIOR = 0.02
_BIAS_PRIOR = 0.5  # m/s²
_RUN_PRIOR = 0.1  # m/s², of a run's own bias and of the horizontal gravity in its tracker's world
_MATRIX_SPREAD = 0.003


def _accelerometer_rows(imu: ImuSamples, truth: Truth) -> tuple[Floats, Floats]:
    """Means over smooth windows: of how the acceleration in the world depends on the matrix (9) and the bias (3),
    as (M, 3, 12), and of the truth's own acceleration, as (M, 3)."""
    times = seconds(imu.stamps, imu.stamps[0])
    known, attitudes = truth.known(imu.stamps), truth.attitudes(imu.stamps).as_matrix()
    effects = np.concatenate(
        [(attitudes[..., None] * imu.accelerations[:, None, None]).reshape(-1, 3, 9), -attitudes], 2
    )
    grid = np.linspace(0, 1, 101)
    # The window's second derivative, which takes positions to their mean acceleration.
    shape = np.sin(np.pi * grid) ** 4
    bend = np.diff(np.pad(shape / shape.sum(), 1), 2) / (_WINDOW * grid[1]) ** 2
    rows, accelerations = [], []
    for start in np.arange(0, times[-1] - _WINDOW, _WINDOW / 4):
        inside = slice(*np.searchsorted(times, [start, start + _WINDOW]))
        window = np.sin(np.pi * (times[inside] - start) / _WINDOW) ** 4
        if len(window) > 4 and known[inside].all():
            rows.append(np.tensordot(window / window.sum(), effects[inside], 1))
            accelerations.append(bend @ truth.positions(imu.stamps[0] + ((start + grid * _WINDOW) * 1e9).astype(int)))
    return np.reshape(rows, (-1, 3, 12)), np.reshape(accelerations, (-1, 3))


def with_accelerometer(model: GyroModel, labelled: list[Labelled]) -> GyroModel:
    """Fit the accelerometer's matrix and bias. Each run has its own bias about that, and its own direction of gravity,
    since a tracker's world need not be level."""
    runs = []
    for stretches, truth in labelled:
        parts = [_accelerometer_rows(stretch, truth) for stretch in stretches]
        if sum(len(rows) for rows, _ in parts) >= 10:
            runs.append((np.concatenate([rows for rows, _ in parts]), np.concatenate([moved for _, moved in parts])))
    if not runs:
        return model
    neutral = np.append(np.eye(3), np.zeros(3))
    spreads = np.repeat([_MATRIX_PRIOR, _BIAS_PRIOR, _RUN_PRIOR], [9, 3, 5 * len(runs)])
    designs, targets = [], []
    for index, (rows, moved) in enumerate(runs):
        felt = rows @ neutral - moved
        up = felt.mean(axis=0)
        if not 0.7 * GRAVITY < np.linalg.norm(up) < 1.3 * GRAVITY:
            return model
        # Most trackers have an axis that is close to vertical.
        axis = np.eye(3)[np.abs(up).argmax()] * np.sign(up[np.abs(up).argmax()])
        up = axis if up @ axis > 0.99 * np.linalg.norm(up) else up / np.linalg.norm(up)
        design = np.zeros((len(rows), 3, len(spreads)))
        design[..., :12] = rows
        design[..., 12 + 5 * index : 15 + 5 * index] = rows[..., 9:]
        design[..., 15 + 5 * index : 17 + 5 * index] = np.linalg.svd(up[None])[2][1:].T
        designs.append(design.reshape(-1, len(spreads)) * spreads)
        targets.append((GRAVITY * up - felt).ravel())
    design, target = np.concatenate(designs), np.concatenate(targets)
    noise = 0.05  # m/s², with an allowance for the windows' overlap
    for _ in range(2):
        fit = np.linalg.solve(design.T @ design + noise**2 * np.eye(len(spreads)), design.T @ target)
        noise = max(noise, 2 * float(np.std(design @ fit - target)))
    fit *= spreads
    departures = fit[12:].reshape(-1, 5)[:, :3]
    spread = np.sqrt(np.sum(departures**2) / (3 * max(len(runs) - 1, 1)) + (_RUN_PRIOR / len(runs)) ** 2)
    calibration = replace(model.calibration, accel_matrix=np.eye(3) + fit[:9].reshape(3, 3), accel_bias=fit[9:12])
    profile = replace(model.profile, accel_bias_spread=np.array(spread), accel_matrix_spread=np.array(_MATRIX_SPREAD))
    return replace(model, calibration=calibration, profile=profile)
