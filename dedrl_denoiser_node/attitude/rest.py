"""Learning the bias while the robot stands still, without mistaking a slow turn for it."""

import math

from dedrl_denoiser_node.attitude.geometry import (
    GRAVITY,
    ZERO,
    Record,
    Vector,
    add,
    cross,
    dot,
    norm,
    scale,
    store,
    transform,
    vector,
)
from dedrl_denoiser_node.attitude.kalman import AXES, NO_TERM, observe, start_alignment
from dedrl_denoiser_node.attitude.track import GYRO_BIAS, REST_EPOCHS, REST_OFFSET, STATES, error
from selfnoise_common.jit import part

STEADY_RATE = 0.017  # rad/s, the most that the epochs' mean rates may scatter
STEADY_ACCELERATION = 0.3  # m/s², likewise
SETTLING_EPOCHS = 3  # the newest ones may hold the start of a movement
WRONG_TILT = 0.35  # rad
USUAL_BIAS = 0.035  # rad/s: 2°/s
BIAS_STEP = 0.002  # rad/s that a known bias may change unnoticed
OFFSET_GAIN = 10.0  # the offset at rest is the same in every epoch, so each may count for only so much


@part
def observe_rest(track: Record, prior: Record, span: float) -> None:
    """If the readings are steady, and their rate can be a bias, measure it as one."""
    for axis in range(3):
        track.recent[track.epochs % REST_EPOCHS, axis] = track.rate_sum[axis] / span
        track.recent[track.epochs % REST_EPOCHS, 3 + axis] = track.acceleration_sum[axis] / span
    track.epochs += 1
    track.at_rest = 0
    store(track.rest_rate, ZERO)
    if track.epochs < REST_EPOCHS:
        return
    rate, rate_scatter, rate_trend = _settled(track, 0)
    if rate_scatter > STEADY_RATE**2:
        return
    gravity, gravity_scatter, gravity_trend = _settled(track, 3)
    if gravity_scatter > STEADY_ACCELERATION**2 or norm(gravity) < GRAVITY / 2:
        return

    covariance, mean, gain = track.covariance, track.offset, track.gain
    up, offset = scale(gravity, 1 / norm(gravity)), track.errors[REST_OFFSET]
    excess = add(add(rate, error(track, GYRO_BIAS), -1.0), up, -offset)
    turning = dot(up, excess)
    tilting = add(excess, up, -turning)
    noise = max(rate_scatter / 3, 1e-9)
    # How fast gravity moves in the body, and how fast the accelerometer's noise alone would make it, in rad/s.
    leaning = norm(cross(up, gravity_trend)) / (span * norm(gravity))
    leaning_noise = math.sqrt(4 * gravity_scatter / REST_EPOCHS**3) / (span * norm(gravity))

    explained = BIAS_STEP + 2 * (leaning + leaning_noise) + 4 * math.sqrt(noise / REST_EPOCHS)
    if norm(tilting) > explained and abs(turning) < USUAL_BIAS:
        # The gyro tilts and gravity does not, so the bias has changed.
        for state in range(GYRO_BIAS, GYRO_BIAS + 3):
            covariance[state, state] = max(covariance[state, state], dot(tilting, tilting))
    if _is_turning(track, prior, rate, up, turning, noise, REST_EPOCHS * abs(dot(up, rate_trend))):
        return

    observe(covariance, mean, gain, STATES, ((GYRO_BIAS, up), (REST_OFFSET, AXES[0])), turning, noise)
    if leaning < 2 * leaning_noise + 1e-5:
        noise += leaning**2 + OFFSET_GAIN * (offset**2 + covariance[REST_OFFSET, REST_OFFSET])
        for axis in range(3):
            level = add(AXES[axis], up, -up[axis])
            observe(covariance, mean, gain, STATES, ((GYRO_BIAS, level), NO_TERM), tilting[axis], noise)
    # An acceleration that leans gravity this far would also lengthen it.
    upright = dot(up, vector(track.axes_sum[2])) / span
    if upright < math.cos(WRONG_TILT) and norm(gravity) * (1 + upright) < 2 * GRAVITY and track.aligning == 0:
        start_alignment(track)
    track.at_rest = 1
    store(track.rest_rate, scale(up, offset))


@part
def _is_turning(
    track: Record, prior: Record, rate: Vector, up: Vector, turning: float, noise: float, drift: float
) -> bool:
    """Whether a steady `rate`, which is `turning` faster about the vertical than the bias, is a real turn."""
    covariance, vertical = track.covariance, dot(up, rate)
    offset_variance = covariance[REST_OFFSET, REST_OFFSET]
    variance = max(dot(up, transform(covariance[GYRO_BIAS:, GYRO_BIAS:], up)), 0.0) + offset_variance
    if abs(turning) < BIAS_STEP + 3 * math.sqrt(offset_variance):
        return False
    if abs(turning) < BIAS_STEP + 4 * math.sqrt(variance + noise / REST_EPOCHS):
        return bool(abs(vertical - track.errors[REST_OFFSET]) > _plausible_bias(prior, rate, up))
    learned = abs(vertical - turning)
    if abs(vertical) + 10 * drift > 0.4 * learned or learned < 1.5 * norm(cross(up, rate)):
        return True
    # This is much nearer to zero than the bias, so what was learned as the bias was a turn.
    for row in range(3):
        for column in range(3):
            covariance[GYRO_BIAS + row, GYRO_BIAS + column] += turning**2 * up[row] * up[column]
    return False


@part
def _settled(track: Record, first: int) -> tuple[Vector, float, Vector]:
    """Three columns' mean without the newest epochs, their mean square distance from it, and their slope."""
    recent, mean, trend, scatter = track.recent, ZERO, ZERO, 0.0
    for age in range(REST_EPOCHS):
        values = vector(recent[(track.epochs - 1 - age) % REST_EPOCHS, first:])
        trend = add(trend, values, (REST_EPOCHS - 1 - 2 * age) * 6 / (REST_EPOCHS**3 - REST_EPOCHS))
        if age >= SETTLING_EPOCHS:
            mean = add(mean, values, 1 / (REST_EPOCHS - SETTLING_EPOCHS))
    for row in range(REST_EPOCHS):
        for axis in range(3):
            scatter += (recent[row, first + axis] - mean[axis]) ** 2
    return mean, scatter / REST_EPOCHS, trend


@part
def _plausible_bias(prior: Record, rate: Vector, up: Vector) -> float:
    """The largest steady rate about the vertical that is taken for a bias rather than a turn.

    A steady rate about the horizontal that leaves gravity where it is must be a bias. Its size is the evidence for
    how large a bias this gyro has.
    """
    shown = norm(add(rate, up, -dot(up, rate)))
    x, y, z = transform(prior.bias_axes, up)
    expected = math.sqrt(dot((x * x, y * y, z * z), vector(prior.bias_variances)))
    return max(4 * expected, min(5 * shown, USUAL_BIAS), 1.5 * shown)
