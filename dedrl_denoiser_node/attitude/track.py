"""A track follows the attitude under one account of the IMU: with the model, or with none.

Every sample passes through `integrate`, which is cheap. Its sums reach the Kalman filter once an epoch.
"""

import math

import numpy as np

from dedrl_denoiser_node.attitude.geometry import (
    GRAVITY,
    Quaternion,
    Record,
    Vector,
    accumulate,
    add,
    exponential,
    levelling,
    multiply,
    quaternion,
    rotate,
    scale,
    store,
    transform,
    vector,
)
from selfnoise_common.jit import part

EPOCH = 0.0975  # s at least: just under 0.1, so that each sample of a jittery 10 Hz stream is an epoch
REST_EPOCHS = 12
SENSOR_DELAY = 0.005  # s: a gyro's own filter makes Eq. 3 right at high rates, but not at low ones

# The error state. Attitude errors are about the world's axes, and matrices are stored by rows.
ATTITUDE, GYRO_BIAS, GYRO_MATRIX, ACCEL_BIAS, ACCEL_MATRIX = 0, 3, 6, 15, 18
REST_OFFSET = 24  # how much more the gyro reads about the vertical at rest than in motion
CRUISE = 25  # the velocity that is fixed in the body, as a vehicle's is
VELOCITY, STATES = 28, 31
SYMMETRIC = ((0, 3, 4), (3, 1, 5), (4, 5, 2))  # the accelerometer defines the body's axes, so its matrix has no turn

SCALES = (0.1, 0.3, 1.0, 3.0, 10.0, 25.0)  # how many times their typical size the gyro's errors may be

# What is believed of the gyro's errors before a run. A model's track holds a second one, in case the model is wrong.
PRIOR = np.dtype(
    [
        ("centre", "f8", 3),
        ("bias_axes", "f8", (3, 3)),  # by rows, the eigenvectors of the bias's covariance
        ("bias_variances", "f8", 3),
        ("weights", "f8", len(SCALES)),
    ]
)

TRACK = np.dtype(
    [
        # The model.
        ("gyro_matrix", "f8", (3, 3)),
        ("gyro_bias", "f8", 3),
        ("accel_matrix", "f8", (3, 3)),
        ("accel_bias", "f8", 3),
        ("lag", "f8"),  # the previous sample's share in a step: 0 is Eq. 3, and 0.5 the trapezoid rule
        ("gyro_noise", "f8"),
        ("turn_noise", "f8"),
        ("tilt_floor", "f8"),
        ("heading_gain", "f8"),
        ("bias_walk", "f8", (3, 3)),
        # The estimate. `errors` has the layout of the error state, and its attitude part is unused.
        ("attitude", "f8", 4),
        ("errors", "f8", STATES),
        ("gyro_residual", "f8", (3, 3)),  # the matrices in `errors`, as factors
        ("accel_residual", "f8", (3, 3)),
        ("rate", "f8", 3),
        ("acceleration", "f8", 3),
        # The Kalman filter, whose mean is the estimate plus `offset`.
        ("offset", "f8", STATES),
        ("covariance", "f8", (STATES, STATES)),
        ("motion", "f8"),  # m²/s², the recent mean square of each horizontal component of the slip
        ("slow_acceleration", "f8", 3),
        ("agitation", "f8"),  # m²/s⁴, likewise of the acceleration less its slow part
        ("slip", "f8", 3),
        ("misfit", "f8"),  # the running mean of log `motion`, by which tracks are compared
        # Sums over the open epoch.
        ("axes_sum", "f8", (3, 3)),
        ("rate_sum", "f8", 3),  # before the tracked errors are taken off
        ("acceleration_sum", "f8", 3),
        ("velocity_sum", "f8", 3),
        ("start_velocity", "f8", 3),
        # While `aligning` counts down, tilt comes from the mean acceleration.
        ("aligning", "f8"),
        ("gravity_sum", "f8", 3),
        # Rest.
        ("recent", "f8", (REST_EPOCHS, 6)),
        ("epochs", "i8"),
        ("at_rest", "i8"),
        ("rest_rate", "f8", 3),
        # What is published.
        ("heading", "f8"),  # a turn about the vertical that the filter's own frame does not follow
        ("heading_turn", "f8", 4),
        ("attitude_covariance", "f8", (3, 3)),
        ("bias_covariance", "f8", (3, 3)),
        ("matrix_variance", "f8"),
        ("debt", "f8", 3),  # rad of correction that the rates have yet to take on
        ("repayment", "f8", 3),
        # Scratch space, since kernels do not allocate.
        ("transition", "f8", (6, STATES)),
        ("product", "f8", (6, STATES)),
        ("gain", "f8", STATES),
        ("narrow_offset", "f8", STATES),
        ("narrow_covariance", "f8", (STATES, STATES)),
        ("evidences", "f8", len(SCALES)),
    ]
)


@part
def calibrated_rate(track: Record, raw: Vector, correction: Vector) -> Vector:
    """The model's rate, before the errors tracked in this run are taken off."""
    return add(add(transform(track.gyro_matrix, raw), vector(track.gyro_bias), -1.0), correction, 1.0)


@part
def integrate(track: Record, step: float, calibrated: Vector, raw_acceleration: Vector, felt: bool) -> None:
    """Move on by `step` seconds. Unless `felt`, the acceleration is unknown and the velocity is held."""
    errors = track.errors
    rate = transform(track.gyro_residual, add(calibrated, error(track, GYRO_BIAS), -1.0))
    rate = add(rate, vector(track.rest_rate), -1.0)
    earlier = max(step * track.lag, step / 2 - SENSOR_DELAY)
    turn = add(scale(rate, step - earlier), vector(track.rate), earlier)
    attitude = multiply(quaternion(track.attitude), exponential(turn))
    store(track.attitude, attitude)
    store(track.rate, rate)
    accumulate(track.rate_sum, calibrated, step)
    _add_axes(track, attitude, step)
    if felt:
        measured = add(transform(track.accel_matrix, raw_acceleration), vector(track.accel_bias), -1.0)
        store(track.acceleration, transform(track.accel_residual, add(measured, error(track, ACCEL_BIAS), -1.0)))
        accumulate(track.acceleration_sum, measured, step)
        x, y, z = rotate(attitude, vector(track.acceleration))
        if track.aligning > 0:
            accumulate(track.gravity_sum, (x, y, z), max(step, 1e-4))
            track.aligning = max(track.aligning - step, 1e-12)
        errors[VELOCITY] += step * x
        errors[VELOCITY + 1] += step * y
        errors[VELOCITY + 2] += step * (z - GRAVITY)
    accumulate(track.velocity_sum, error(track, VELOCITY), step)


@part
def error(track: Record, first: int) -> Vector:
    return track.errors[first], track.errors[first + 1], track.errors[first + 2]


@part
def _add_axes(track: Record, attitude: Quaternion, step: float) -> None:
    """Integrate the rotation matrix, which is how the attitude's error depends on the bias."""
    w, x, y, z = attitude
    axes, twice = track.axes_sum, 2 * step
    axes[0, 0] += step - twice * (y * y + z * z)
    axes[0, 1] += twice * (x * y - w * z)
    axes[0, 2] += twice * (x * z + w * y)
    axes[1, 0] += twice * (x * y + w * z)
    axes[1, 1] += step - twice * (x * x + z * z)
    axes[1, 2] += twice * (y * z - w * x)
    axes[2, 0] += twice * (x * z - w * y)
    axes[2, 1] += twice * (y * z + w * x)
    axes[2, 2] += step - twice * (x * x + y * y)


@part
def levelled_attitude(track: Record) -> Quaternion:
    attitude = quaternion(track.attitude)
    return multiply(levelling(vector(track.gravity_sum)), attitude) if track.aligning > 0 else attitude


@part
def published_attitude(track: Record) -> Quaternion:
    return multiply(quaternion(track.heading_turn), levelled_attitude(track))


@part
def set_heading(track: Record, heading: float) -> None:
    track.heading = heading
    store(track.heading_turn, (math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2)))
