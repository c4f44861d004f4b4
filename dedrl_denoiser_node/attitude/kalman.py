"""The error-state Kalman filter: attitude, the errors of both sensors, velocity and position.

Gravity is seen only through the belief that the robot does not run away: a tilt error θ makes the integrated velocity
grow at g·θ. How firmly that is believed follows the motion itself, so a vehicle's long acceleration counts for little.
"""

import math

from dedrl_denoiser_node.attitude.geometry import (
    GRAVITY,
    ZERO,
    Record,
    Vector,
    add,
    approach,
    dot,
    scale,
    store,
    vector,
)
from dedrl_denoiser_node.attitude.track import (
    ACCEL_BIAS,
    ACCEL_MATRIX,
    ATTITUDE,
    GYRO_BIAS,
    GYRO_MATRIX,
    POSITION,
    STATES,
    SYMMETRIC,
    VELOCITY,
)
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)

TURN_NOISE = 1e-4  # √s: the attitude's random walk for each rad/s of rate
ACCEL_NOISE = 3e-3  # m/s/√s
ACCEL_BIAS_WALK = 5e-4  # m/s²/√s
LEAST_MOTION = 3e-4  # m²/s²
MOST_MOTION = 1e3  # m²/s²
START_MOTION = 0.1  # m²/s²
MOTION_RISE = 1.0  # s
MOTION_FALL = 5.0  # s
AGITATION_GAIN = 0.3  # s²: the mean square velocity that goes with a mean square acceleration
VELOCITY_TIME = 1.0  # s for which a velocity persists
POSITION_TIME = 30.0  # s³
POSITION_DRIFT = 0.3  # s
CRUISE_SPEED = 2.0  # m/s
CRUISE_RATE = 0.1  # 1/s
CRUISE_LEAST = 0.01  # 1/s
ALIGNMENT_TIME = 0.5  # s
ALIGNMENT_GAIN = 1.0
LOST_TILT = 0.1  # rad: beyond this doubt, the filter's linearisation is not trusted


@kernel
def observe(
    covariance: Floats, offset: Floats, gain: Floats, size: int, first: int, along: Vector, value: float, noise: float
) -> float:
    """Measure `along` · offset[first : first + 3] as `value`, with variance `noise`, over the leading `size` states.

    Returns the measurement's log likelihood, but for a constant.
    """
    for state in range(size):
        gain[state] = (
            along[0] * covariance[first, state]
            + along[1] * covariance[first + 1, state]
            + along[2] * covariance[first + 2, state]
        )
    variance = noise + max(dot(along, (gain[first], gain[first + 1], gain[first + 2])), 0.0)
    surprise = value - dot(along, (offset[first], offset[first + 1], offset[first + 2]))
    for row in range(size):
        factor = gain[row] / variance
        offset[row] += factor * surprise
        for column in range(size):
            covariance[row, column] -= factor * gain[column]
    return -0.5 * (surprise * surprise / variance + math.log(variance))


@kernel
def predict(track: Record, span: float) -> None:
    """Carry the filter over an epoch of `span` seconds."""
    change = track.transition  # rows: attitude, velocity, position
    rate = _mean_less(track.rate_sum, track.errors, GYRO_BIAS, span)
    acceleration = _mean_less(track.acceleration_sum, track.errors, ACCEL_BIAS, span)
    for row in range(3):
        for state in range(ACCEL_MATRIX, VELOCITY):
            change[3 + row, state] = 0.0
        for axis in range(3):
            reach = -track.axes_sum[row, axis]
            change[row, GYRO_BIAS + axis] = change[3 + row, ACCEL_BIAS + axis] = reach
            for source in range(3):
                change[row, GYRO_MATRIX + 3 * axis + source] = reach * rate[source]
                change[3 + row, ACCEL_MATRIX + SYMMETRIC[axis][source]] += reach * acceleration[source]
        change[6 + row, VELOCITY + row] = span
        track.errors[POSITION + row] += track.velocity_sum[row]
    change[3, ATTITUDE + 1], change[4, ATTITUDE] = GRAVITY * span, -GRAVITY * span
    _propagate(track)

    covariance, motion = track.covariance, _motion(track)
    cruise = CRUISE_LEAST + CRUISE_RATE * motion / (motion + CRUISE_SPEED**2)
    for axis in range(3):
        covariance[axis, axis] += span * (track.gyro_noise**2 + TURN_NOISE**2 * dot(rate, rate))
        covariance[GYRO_BIAS + axis, GYRO_BIAS + axis] += span * track.bias_walk[axis] ** 2
        covariance[ACCEL_BIAS + axis, ACCEL_BIAS + axis] += span * ACCEL_BIAS_WALK**2
        covariance[VELOCITY + axis, VELOCITY + axis] += span * (ACCEL_NOISE**2 + motion * VELOCITY_TIME * cruise**2)
        covariance[POSITION + axis, POSITION + axis] += span * motion * POSITION_DRIFT


@kernel
def _mean_less(total: Floats, errors: Floats, first: int, span: float) -> Vector:
    return add(scale(vector(total), 1 / span), (errors[first], errors[first + 1], errors[first + 2]), -1.0)


@kernel
def _propagate(track: Record) -> None:
    """P ← (I + G) P (I + G)ᵀ and x ← (I + G) x, where only nine sparse rows of G are not zero."""
    change, product, covariance, shift = track.transition, track.product, track.covariance, track.gain
    for row in range(9):
        shift[row] = 0.0
        for column in range(STATES):
            product[row, column] = 0.0
        for state in range(STATES):
            factor = change[row, state]
            if factor != 0:
                shift[row] += factor * track.offset[state]
                for column in range(STATES):
                    product[row, column] += factor * covariance[state, column]
    for row in range(9):
        state = row if row < 3 else VELOCITY + row - 3
        track.offset[state] += shift[row]
        for column in range(STATES):
            covariance[state, column] += product[row, column]
            covariance[column, state] += product[row, column]
        for other in range(9):
            total = 0.0
            for column in range(STATES):
                total += product[row, column] * change[other, column]
            covariance[state, other if other < 3 else VELOCITY + other - 3] += total
    # Rounding must not build up into an asymmetry.
    for row in range(STATES):
        for column in range(row):
            covariance[row, column] = covariance[column, row]


@kernel
def _motion(track: Record) -> float:
    return float(min(max(track.motion, AGITATION_GAIN * track.agitation) + LEAST_MOTION, MOST_MOTION))


@kernel
def watch_motion(track: Record, span: float) -> None:
    """Follow how hard the robot is being shaken, which a slow error of the attitude does not change."""
    velocity = track.errors[VELOCITY], track.errors[VELOCITY + 1], track.errors[VELOCITY + 2]
    acceleration = scale(add(velocity, vector(track.start_velocity), -1.0), 1 / span)
    if track.epochs == 0:
        store(track.slow_acceleration, acceleration)
    quick = add(acceleration, vector(track.slow_acceleration), -1.0)
    approach(track.slow_acceleration, acceleration, min(span / 0.5, 1.0))
    share = max(min(span / MOTION_RISE, 1.0), 1 / (track.epochs + 1))
    track.agitation += share * (dot(quick, quick) / 3 - track.agitation)


@kernel
def observe_gravity(track: Record, span: float) -> None:
    """Measure the epoch's mean velocity, and the position, as zero."""
    x, y, z = scale(vector(track.velocity_sum), 1 / span)
    square = (x * x + y * y) / 2
    track.motion += min(span / (MOTION_RISE if square > track.motion else MOTION_FALL), 1.0) * (square - track.motion)
    density = _motion(track) / span
    covariance, offset, gain = track.covariance, track.offset, track.gain
    for axis in range(3):
        observe(covariance, offset, gain, STATES, VELOCITY, AXES[axis], -(x, y, z)[axis], density * VELOCITY_TIME)
        position = track.errors[POSITION + axis]
        observe(covariance, offset, gain, STATES, POSITION, AXES[axis], -position, density * POSITION_TIME)


@kernel
def start_alignment(track: Record) -> None:
    """Forget the tilt, and take it from the mean acceleration for a moment."""
    track.aligning = ALIGNMENT_TIME
    track.epochs = 0
    store(track.gravity_sum, ZERO)


@kernel
def restart_navigation(track: Record) -> None:
    """Start tilt, velocity and position afresh, as an alignment leaves them."""
    track.motion = START_MOTION * track.agitation
    motion = _motion(track)
    tilt_variance = ALIGNMENT_GAIN * motion / (GRAVITY * ALIGNMENT_TIME) ** 2 + 0.03**2
    for state in range(STATES):
        if state < ATTITUDE + 2 or state >= VELOCITY:
            track.errors[state] = track.offset[state] = 0.0
            for other in range(STATES):
                track.covariance[state, other] = track.covariance[other, state] = 0.0
            track.covariance[state, state] = tilt_variance if state < VELOCITY else 10 * motion + 1


@kernel
def doubt(track: Record, angle: float, seconds: float) -> None:
    """Allow for an unseen turn of about `angle` radians, and for `seconds` of unseen acceleration."""
    for axis in range(3):
        track.covariance[axis, axis] += angle**2
        track.attitude_covariance[axis, axis] += angle**2
        track.covariance[VELOCITY + axis, VELOCITY + axis] += min(seconds, 10.0) ** 2 * (track.agitation + 1)
    if angle > LOST_TILT:
        start_alignment(track)
