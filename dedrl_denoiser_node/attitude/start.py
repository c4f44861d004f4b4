"""The records that a run starts from, made from a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dedrl_denoiser_node.attitude.clock import CLOCK
from dedrl_denoiser_node.attitude.monitor import MONITOR
from dedrl_denoiser_node.attitude.run import FREE, MODEL, RUN, START_TILT
from dedrl_denoiser_node.attitude.track import (
    ACCEL_BIAS,
    ACCEL_MATRIX,
    GYRO_BIAS,
    GYRO_MATRIX,
    PRIOR,
    REST_OFFSET,
    STATES,
    TRACK,
)
from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.network import start_stream
from selfnoise_common.arrays import Floats

START_NOISE = 0.02  # rad/s on a reading, until the first epoch has measured it
WIDE_BIAS = 0.15  # rad/s

# The chance of each of the track's SCALES. With no model, any size of error is as likely as the next.
FREE_WEIGHTS = (0.12, 0.22, 0.22, 0.22, 0.11, 0.11)
MODEL_WEIGHTS = (0.0, 0.15, 0.8, 0.045, 0.005, 0.0)

UNCALIBRATED = Profile(
    gyro_matrix_spread=np.array(0.03), accel_bias_spread=np.array(0.7), accel_matrix_spread=np.array(0.02)
)


@dataclass(frozen=True)
class State:
    """All that a restart forgets, in the order that `run_samples` takes it."""

    runs: NDArray[Any]
    clocks: NDArray[Any]
    monitors: NDArray[Any]
    tracks: NDArray[Any]
    priors: NDArray[Any]
    stream: Floats


def start_state(model: GyroModel | None) -> State:
    tracks = [_track(Calibration(), Profile()), _track(Calibration(), UNCALIBRATED)]
    priors, run = [_prior(Profile(), FREE_WEIGHTS)] * 2, np.zeros(1, RUN)
    run["attitude"], run["posture"], run["in_use"] = (1, 0, 0, 0), (0, 0, 0, -1), FREE
    run["plain_covariance"] = np.diag([START_TILT**2, START_TILT**2, 1e-8])
    run["plain_bias"] = (model.profile if model else Profile()).bias_covariance
    if model is not None:
        tracks.append(_track(model.calibration, model.profile))
        priors += [_prior(model.profile, MODEL_WEIGHTS), _rival(model.calibration)]
        run["posture"], run["in_use"] = model.profile.posture, MODEL
    monitor = np.zeros(1, MONITOR)
    monitor["noise"] = START_NOISE**2
    stream = start_stream(model.network if model else None)
    return State(run, np.zeros(1, CLOCK), monitor, np.concatenate(tracks), np.concatenate(priors), stream)


def start_spreads(profile: Profile) -> Floats:
    """The standard deviation of each of the filter's states before the first sample."""
    spreads = np.ones(STATES)
    spreads[:GYRO_BIAS] = START_TILT, START_TILT, 1e-4
    spreads[GYRO_BIAS:GYRO_MATRIX] = WIDE_BIAS
    spreads[GYRO_MATRIX:ACCEL_BIAS] = profile.gyro_matrix_spread
    spreads[ACCEL_BIAS:ACCEL_MATRIX] = profile.accel_bias_spread
    spreads[ACCEL_MATRIX:REST_OFFSET] = profile.accel_matrix_spread
    spreads[REST_OFFSET] = profile.rest_spread
    return spreads


def _track(calibration: Calibration, profile: Profile) -> NDArray[Any]:
    track = np.zeros(1, TRACK)
    for name, value in vars(calibration).items():
        track[name] = value
    for name in ("lag", "gyro_noise", "turn_noise", "bias_walk", "bias_covariance", "tilt_floor", "heading_gain"):
        track[name] = getattr(profile, name)
    track["attitude"] = track["heading_turn"] = 1, 0, 0, 0
    track["gyro_residual"] = track["accel_residual"] = np.eye(3)
    track["covariance"] = np.diag(start_spreads(profile) ** 2)
    track["attitude_covariance"] = track["covariance"][:, :3, :3]
    track["errors"][0, REST_OFFSET] = profile.rest_offset
    return track


def _prior(profile: Profile, weights: tuple[float, ...]) -> NDArray[Any]:
    prior = np.zeros(1, PRIOR)
    variances, axes = np.linalg.eigh(profile.bias_covariance)
    prior["bias_variances"], prior["bias_axes"] = np.maximum(variances, 1e-12), axes.T
    prior["weights"] = weights
    return prior


def _rival(calibration: Calibration) -> NDArray[Any]:
    """The belief that the stream is from an unknown IMU, in which case the model's corrections are the errors."""
    prior = _prior(Profile(), FREE_WEIGHTS)
    prior["centre"] = -calibration.gyro_bias
    return prior
