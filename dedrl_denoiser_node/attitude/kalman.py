"""The error-state Kalman filter: attitude, the errors of both sensors, and velocity.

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
    cross,
    dot,
    norm,
    scale,
    store,
    transform,
    vector,
)
from dedrl_denoiser_node.attitude.track import (
    ACCEL_BIAS,
    ACCEL_MATRIX,
    ATTITUDE,
    CRUISE,
    GYRO_BIAS,
    GYRO_MATRIX,
    REST_OFFSET,
    STATES,
    SYMMETRIC,
    VELOCITY,
    error,
)
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import part

Term = tuple[int, Vector]  # the first of three states, and their factors
NO_TERM = 0, ZERO
AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)

HEADING_SHARE = 0.1  # of the variance that turning adds to the tilt
ACCEL_NOISE = 3e-3  # m/s/√s
ACCEL_BIAS_WALK = 5e-4  # m/s²/√s
KNOCK = 1e-3  # s: the velocity's random walk, in m²/s³, for each m²/s⁴ of vibration that the sampling may miss

# The slip is the velocity less the part that is fixed in the body. Its mean square is the measurement's noise.
SLIP_SMOOTHING = 0.25  # s: faster motion than this averages out
SLIP_PERSISTENCE = 1.0  # s
SLIP_MEMORY = 1.5  # s
LEAST_MOTION = 3e-5  # m²/s²
MOST_MOTION = 1e3  # m²/s²
AGITATION_GAIN = 0.01  # s²: the mean square slip that goes with a mean square acceleration
AGITATION_MEMORY = 0.2  # s

# A slip that lasts is a vehicle changing speed.
VEHICLE_SLIP = 2.0  # m/s
VEHICLE_RATE = 0.3  # 1/s at which it then becomes cruise
VEHICLE_SPEED = 10.0  # m/s
VEHICLE_DRIVE = 0.3  # m/s/√s: the random walk of the cruise, well above that speed
RECOVERY_TIME = 12.0  # s in which the tilt still follows gravity, in case it was no vehicle

MISFIT_MEMORY = 10.0  # s
MISFIT_FLOOR = 0.02  # m²/s²
TUMBLING = 0.2  # rad/s

ALIGNMENT_TIME = 0.5  # s
ALIGNED_TILT = 0.06  # rad
ALIGNED_SPEED = 0.7  # m/s
SLOW_TURN = 0.06  # rad/s: below about this, a vehicle's lean cannot be told from the bias
ALIGNED_MOTION = 0.005  # m²/s², until the slip has been seen
LOST_TILT = 0.1  # rad: beyond this doubt, the filter's linearisation is not trusted


@part
def observe(
    covariance: Floats, offset: Floats, gain: Floats, size: int, terms: tuple[Term, Term], value: float, noise: float
) -> float:
    """Measure the sum of the `terms` as `value`, with variance `noise`, over the leading `size` states.

    Returns the measurement's log likelihood, but for a constant.
    """
    for state in range(size):
        gain[state] = 0.0
    surprise, variance = value, 0.0
    for first, along in terms:
        for axis in range(3):
            factor = along[axis]
            if factor != 0:
                surprise -= factor * offset[first + axis]
                for state in range(size):
                    gain[state] += factor * covariance[first + axis, state]
    for first, along in terms:
        variance += dot(along, (gain[first], gain[first + 1], gain[first + 2]))
    variance = max(variance, 0.0) + noise
    for row in range(size):
        factor = gain[row] / variance
        offset[row] += factor * surprise
        for column in range(size):
            covariance[row, column] -= factor * gain[column]
    return -0.5 * (surprise * surprise / variance + math.log(variance))


@part
def predict(track: Record, span: float, gyro_noise: float, vibration: float) -> None:
    """Carry the filter over an epoch of `span` seconds, in which the gyro's noise was at least `gyro_noise` rad²/s."""
    change = track.transition  # rows: attitude, velocity
    rate = add(scale(vector(track.rate_sum), 1 / span), error(track, GYRO_BIAS), -1.0)
    # Gravity stands in for the reading. Otherwise shrinking the accelerometer would explain the true motion away.
    acceleration = scale(vector(track.axes_sum[2]), GRAVITY / span)
    for row in range(3):
        for state in range(ACCEL_MATRIX, VELOCITY):
            change[3 + row, state] = 0.0
        for axis in range(3):
            reach = -track.axes_sum[row, axis]
            change[row, GYRO_BIAS + axis] = change[3 + row, ACCEL_BIAS + axis] = reach
            for source in range(3):
                change[row, GYRO_MATRIX + 3 * axis + source] = reach * rate[source]
                change[3 + row, ACCEL_MATRIX + SYMMETRIC[axis][source]] += reach * acceleration[source]
    change[2, REST_OFFSET] = -span * track.at_rest
    change[3, ATTITUDE + 1], change[4, ATTITUDE] = GRAVITY * span, -GRAVITY * span
    _propagate(track)
    _add_noise(track, span, dot(rate, rate), max(gyro_noise, track.gyro_noise**2), vibration)


@part
def _add_noise(track: Record, span: float, rate_square: float, gyro_noise: float, vibration: float) -> None:
    covariance, motion, speed_square = track.covariance, _motion(track), norm(error(track, CRUISE)) ** 2
    drive = motion * SLIP_PERSISTENCE * (VEHICLE_RATE * motion / (motion + VEHICLE_SLIP**2)) ** 2
    drive += VEHICLE_DRIVE**2 * speed_square / (speed_square + VEHICLE_SPEED**2)
    turning = track.turn_noise**2 * rate_square
    # Letting the tilt give way also keeps a vehicle's acceleration out of the bias.
    tilting = turning + drive / (GRAVITY * RECOVERY_TIME) ** 2
    for axis in range(3):
        covariance[axis, axis] += span * (gyro_noise + (tilting if axis < 2 else HEADING_SHARE * turning))
        for other in range(3):
            covariance[GYRO_BIAS + axis, GYRO_BIAS + other] += span * track.bias_walk[axis, other]
        covariance[ACCEL_BIAS + axis, ACCEL_BIAS + axis] += span * ACCEL_BIAS_WALK**2
        covariance[CRUISE + axis, CRUISE + axis] += span * drive
        covariance[VELOCITY + axis, VELOCITY + axis] += span * (ACCEL_NOISE**2 + KNOCK * vibration)


@part
def _propagate(track: Record) -> None:
    """P ← (I + G) P (I + G)ᵀ and x ← (I + G) x, where only six sparse rows of G are not zero."""
    change, product, covariance, shift = track.transition, track.product, track.covariance, track.gain
    for row in range(6):
        shift[row] = 0.0
        for column in range(STATES):
            product[row, column] = 0.0
        for state in range(STATES):
            factor = change[row, state]
            if factor != 0:
                shift[row] += factor * track.offset[state]
                for column in range(STATES):
                    product[row, column] += factor * covariance[state, column]
    for row in range(6):
        state = row if row < 3 else VELOCITY + row - 3
        track.offset[state] += shift[row]
        for column in range(STATES):
            covariance[state, column] += product[row, column]
            covariance[column, state] += product[row, column]
        for other in range(6):
            total = 0.0
            for column in range(STATES):
                total += product[row, column] * change[other, column]
            covariance[state, other if other < 3 else VELOCITY + other - 3] += total
    # Rounding must not build up into an asymmetry.
    for row in range(STATES):
        for column in range(row):
            covariance[row, column] = covariance[column, row]


@part
def _motion(track: Record) -> float:
    return float(min(max(track.motion, AGITATION_GAIN * track.agitation) + LEAST_MOTION, MOST_MOTION))


@part
def watch_motion(track: Record, span: float) -> None:
    """Follow how hard the robot is being shaken, which a slow error of the attitude does not change."""
    acceleration = scale(add(error(track, VELOCITY), vector(track.start_velocity), -1.0), 1 / span)
    if track.epochs == 0:
        store(track.slow_acceleration, acceleration)
    quick = add(acceleration, vector(track.slow_acceleration), -1.0)
    approach(track.slow_acceleration, acceleration, min(span / 0.5, 1.0))
    share = max(min(span / AGITATION_MEMORY, 1.0), 1 / (track.epochs + 1))
    track.agitation += share * (dot(quick, quick) / 3 - track.agitation)


@part
def observe_gravity(track: Record, span: float) -> None:
    """Measure the epoch's mean slip as zero."""
    slip = scale(add(vector(track.velocity_sum), transform(track.axes_sum, error(track, CRUISE)), -1.0), 1 / span)
    approach(track.slip, slip, min(span / SLIP_SMOOTHING, 1.0))
    square = (track.slip[0] ** 2 + track.slip[1] ** 2) / 2
    track.motion = max(square, track.motion + min(span / SLIP_MEMORY, 1.0) * (square - track.motion))
    # A wrong matrix shows only while the IMU tumbles, whereas a vehicle's turn would look like one.
    tumbling = norm(cross(vector(track.rate), vector(track.axes_sum[2]))) / span
    share = min(span / MISFIT_MEMORY, 1.0) * tumbling / (tumbling + TUMBLING)
    track.misfit += share * (math.log(1 + track.motion / MISFIT_FLOOR) - track.misfit)
    noise = _motion(track) * SLIP_PERSISTENCE / span
    covariance, offset, gain = track.covariance, track.offset, track.gain
    for axis in range(3):
        terms = (VELOCITY, AXES[axis]), (CRUISE, scale(vector(track.axes_sum[axis]), -1 / span))
        observe(covariance, offset, gain, STATES, terms, -slip[axis], noise)


@part
def start_alignment(track: Record) -> None:
    """Forget the tilt, and take it from the mean acceleration for a moment."""
    track.aligning = ALIGNMENT_TIME
    track.epochs = 0
    store(track.gravity_sum, ZERO)


@part
def restart_navigation(track: Record, span: float) -> None:
    """Start tilt and velocity afresh, as an alignment leaves them."""
    track.motion = ALIGNED_MOTION + 5 * AGITATION_GAIN * track.agitation
    store(track.slip, ZERO)
    motion, covariance = _motion(track), track.covariance
    # A steady turn may be a vehicle's, which then leans the acceleration by its unknown speed times the rate.
    rate, up = scale(vector(track.rate_sum), 1 / span), scale(vector(track.axes_sum[2]), 1 / span)
    turning = dot(rate, up) ** 2
    speed = ALIGNED_SPEED + VEHICLE_SPEED * (turning / (dot(rate, rate) + SLOW_TURN**2)) ** 8 / (1 + track.agitation)
    lean = min(turning * (speed / GRAVITY) ** 2, 0.3**2)
    tilt_variance = ALIGNED_TILT**2 + motion / (GRAVITY * ALIGNMENT_TIME) ** 2 + lean
    for state in range(STATES):
        if state < ATTITUDE + 2 or state >= CRUISE:
            track.errors[state] = track.offset[state] = 0.0
            for other in range(STATES):
                covariance[state, other] = covariance[other, state] = 0.0
            covariance[state, state] = tilt_variance if state < CRUISE else speed**2 + 10 * motion


@part
def doubt(track: Record, angle: float, seconds: float) -> None:
    """Allow for an unseen turn of about `angle` radians, and for `seconds` of unseen acceleration."""
    for axis in range(3):
        track.covariance[axis, axis] += angle**2
        track.attitude_covariance[axis, axis] += angle**2
        track.covariance[VELOCITY + axis, VELOCITY + axis] += min(seconds, 10.0) ** 2 * (track.agitation + 1)
    if angle > LOST_TILT:
        start_alignment(track)
