"""Weighing what the run has shown of the gyro's errors against what was believed beforehand.

The Kalman filter starts with a prior so wide that any gyro fits it. Left at that, it would invent a bias about the
vertical. So each epoch a copy of it is narrowed: the bias that gravity has shown sets the scale of the bias that it
has not. The narrowed copy becomes the estimate, and its likelihood says whether a model fits.
"""

import math

from dedrl_denoiser_node.attitude.geometry import (
    Record,
    dot,
    exponential,
    inverse,
    multiply,
    norm,
    normalised,
    quaternion,
    rotate,
    scale,
    store,
    vector,
)
from dedrl_denoiser_node.attitude.kalman import NO_TERM, observe
from dedrl_denoiser_node.attitude.track import (
    ACCEL_MATRIX,
    CRUISE,
    GYRO_BIAS,
    GYRO_MATRIX,
    SCALES,
    STATES,
    SYMMETRIC,
    error,
    set_heading,
)
from selfnoise_common.jit import part

SETTLING_EPOCHS = 50  # after an alignment, in which corrections mend the first tilt rather than the gyro
WALKING_SPEED = 3.0  # m/s
REPAYMENT_TIME = 3.0  # s
LARGEST_REPAYMENT = 2e-3  # rad/s


@part
def weigh(track: Record, prior: Record) -> tuple[float, float]:
    """How many times its usual size the bias is (the posterior's geometric mean), and the prior's log evidence."""
    evidences = track.evidences
    best, total, logarithm = -math.inf, 0.0, 0.0
    for index in range(len(SCALES)):
        if prior.weights[index] > 0:
            evidences[index] = narrow(track, prior, SCALES[index], GYRO_MATRIX)
            best = max(best, evidences[index])
    for index in range(len(SCALES)):
        if prior.weights[index] > 0:
            weight = prior.weights[index] * math.exp(evidences[index] - best)
            total += weight
            logarithm += weight * math.log(SCALES[index])
    return math.exp(logarithm / total), best + math.log(total)


@part
def narrow(track: Record, prior: Record, size: float, states: int) -> float:
    """Put in the track's `narrow_` fields the belief in its leading `states`, under `prior` scaled by `size`.

    Returns the log evidence for that size.
    """
    covariance, offset, evidence = track.narrow_covariance, track.narrow_offset, 0.0
    for row in range(states):
        offset[row] = track.offset[row]
        for column in range(states):
            covariance[row, column] = track.covariance[row, column]
    for index in range(3):
        along, noise = vector(prior.bias_axes[index]), size**2 * prior.bias_variances[index]
        value = dot(along, vector(prior.centre)) - dot(along, error(track, GYRO_BIAS))
        evidence += observe(covariance, offset, track.gain, states, ((GYRO_BIAS, along), NO_TERM), value, noise)
    return evidence


@part
def adopt(track: Record, span: float) -> None:
    """Move the estimate to the narrowed belief, leaving the filter's own mean where it is."""
    shift = track.narrow_offset
    _repay(track, span)
    set_heading(track, shift[2])
    shift[2] = 0.0
    if track.aligning > 0:
        shift[0] = shift[1] = 0.0
    store(track.attitude, normalised(multiply(exponential(vector(shift)), quaternion(track.attitude))))
    for state in range(STATES):
        track.offset[state] -= shift[state]
        track.errors[state] += shift[state]
    for row in range(3):
        for column in range(3):
            unit = 1.0 if row == column else 0.0
            track.gyro_residual[row, column] = unit - track.errors[GYRO_MATRIX + 3 * row + column]
            track.accel_residual[row, column] = unit - track.errors[ACCEL_MATRIX + SYMMETRIC[row][column]]
    _publish_covariances(track, span)


@part
def _repay(track: Record, span: float) -> None:
    """The rates slowly take on the attitude's corrections, so that whoever integrates them does not drift either."""
    shift = track.narrow_offset
    # A vehicle's acceleration would do more harm there than good.
    slow = track.motion < WALKING_SPEED**2 and norm(error(track, CRUISE)) < WALKING_SPEED
    if slow and track.epochs > SETTLING_EPOCHS:
        track.debt[0] += shift[0]
        track.debt[1] += shift[1]
    track.debt[2] += shift[2] - track.heading
    debt = vector(track.debt)
    share = 0.0 if track.at_rest else min(1 / REPAYMENT_TIME, LARGEST_REPAYMENT / (norm(debt) + 1e-12))
    store(track.repayment, rotate(inverse(quaternion(track.attitude)), scale(debt, share)))
    store(track.debt, scale(debt, 1 - share * span))


@part
def _publish_covariances(track: Record, span: float) -> None:
    covariance, published = track.narrow_covariance, track.attitude_covariance
    # Users gate on the heading's variance, and expect it never to fall.
    least = published[2, 2] + span * (track.heading_gain * track.gyro_noise) ** 2
    cosine, sine = math.cos(track.heading), math.sin(track.heading)
    turn = (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, track.heading_gain)
    track.matrix_variance = 0.0
    for row in range(3):
        for column in range(row + 1):
            total = 0.0
            for axis in range(3):
                total += turn[row][axis] * dot(vector(covariance[axis]), turn[column])
            published[row, column] = published[column, row] = total
            bias = covariance[GYRO_BIAS + row, GYRO_BIAS + column]
            track.bias_covariance[row, column] = track.bias_covariance[column, row] = bias
        for state in range(GYRO_MATRIX + 3 * row, GYRO_MATRIX + 3 * row + 3):
            track.matrix_variance += covariance[state, state] / 9
    published[0, 0] += track.tilt_floor**2
    published[1, 1] += track.tilt_floor**2
    published[2, 2] = max(published[2, 2], least)
