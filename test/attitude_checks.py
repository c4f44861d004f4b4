"""What the attitude tests share."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.training.stretches import rows_of as rows

__all__ = ["errors", "perfect_model", "rows"]


def errors(attitudes, simulation, kept=slice(None)):
    """Degrees between an estimate and the truth at the rows `kept`, with the first heading aligned."""
    estimate, truth = (Rotation.from_quat(x[:, [1, 2, 3, 0]]) for x in (attitudes, simulation.truth.attitudes[kept]))
    misfit = truth * estimate.inv()
    _, _, z, w = misfit[0].as_quat()
    vectors = (Rotation.from_quat([0, 0, -z, w]) * misfit).as_rotvec(degrees=True)
    tilt = np.degrees(np.arccos(np.clip(misfit.as_matrix()[:, 2, 2], -1, 1)))
    return SimpleNamespace(vectors=vectors, tilt=tilt, rms=np.sqrt(np.mean(np.sum(vectors**2, axis=1))))


def perfect_model(imu_errors):
    matrix = np.linalg.inv(imu_errors.gyro_matrix)
    profile = Profile(bias_covariance=np.eye(3) * 5e-4**2, turn_noise=4e-4, lag=0.5)
    return GyroModel(Calibration(matrix, matrix @ imu_errors.gyro_bias), None, profile, {})
