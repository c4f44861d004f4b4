"""Weighing what the run has shown of the gyro's errors against what was believed beforehand.

The Kalman filter starts with a prior so wide that any gyro fits it. Left at that, it would invent a bias about the
vertical. So each epoch a copy of it is narrowed: the errors that gravity has shown set the scale of those that it has
not. The narrowed copy becomes the estimate, and its likelihood says whether a model fits.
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
from dedrl_denoiser_node.attitude.kalman import AXES, observe
from dedrl_denoiser_node.attitude.track import (
    ACCEL_MATRIX,
    GYRO_BIAS,
    GYRO_MATRIX,
    GYRO_STATES,
    SCALES,
    STATES,
    SYMMETRIC,
    set_heading,
)
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel

DEBT_MEMORY = 200.0  # s
REPAYMENT_TIME = 3.0  # s
LARGEST_REPAYMENT = 2e-3  # rad/s


@kernel
def narrow(track: Record, prior: Record) -> float:
    """Leave the filter's belief under `prior` in the track's `narrow_` fields, and return the prior's log evidence."""
    covariance, offset, gain = track.narrow_covariance, track.narrow_offset, track.gain
    _copy(track.covariance, track.offset, covariance, offset, GYRO_STATES)

    # The matrix's elements are taken as independent, only to choose their scale.
    for index in range(len(SCALES)):
        misfit, volume = 0.0, 1.0
        for state in range(GYRO_MATRIX, GYRO_STATES):
            variance = max(covariance[state, state], 0.0) + SCALES[index] ** 2 * prior.matrix_variance
            misfit += (prior.centre[state] - track.errors[state] - offset[state]) ** 2 / variance
            volume *= variance
        track.product[0, index] = -0.5 * (misfit + math.log(volume))
    size, _ = _choose_scale(prior, track.product[0])
    evidence = 0.0
    for state in range(GYRO_MATRIX, GYRO_STATES):
        value, noise = prior.centre[state] - track.errors[state], size**2 * prior.matrix_variance
        evidence += observe(covariance, offset, gain, GYRO_STATES, state - state % 3, AXES[state % 3], value, noise)

    for index in range(len(SCALES)):
        if prior.weights[index] > 0:
            _copy(covariance, offset, track.trial_covariance, track.trial_offset, GYRO_MATRIX)
            track.product[0, index] = _narrow_bias(
                track, prior, SCALES[index], track.trial_covariance, track.trial_offset, GYRO_MATRIX
            )
    size, bias_evidence = _choose_scale(prior, track.product[0])
    _narrow_bias(track, prior, size, covariance, offset, GYRO_STATES)
    return evidence + bias_evidence


@kernel
def _copy(covariance: Floats, offset: Floats, new_covariance: Floats, new_offset: Floats, size: int) -> None:
    for row in range(size):
        new_offset[row] = offset[row]
        for column in range(size):
            new_covariance[row, column] = covariance[row, column]


@kernel
def _narrow_bias(track: Record, prior: Record, size: float, covariance: Floats, offset: Floats, states: int) -> float:
    evidence = 0.0
    for index in range(3):
        along, value = vector(prior.bias_axes[index]), 0.0
        for axis in range(3):
            value += along[axis] * (prior.centre[GYRO_BIAS + axis] - track.errors[GYRO_BIAS + axis])
        noise = size**2 * prior.bias_variances[index]
        evidence += observe(covariance, offset, track.gain, states, GYRO_BIAS, along, value, noise)
    return evidence


@kernel
def _choose_scale(prior: Record, evidences: Floats) -> tuple[float, float]:
    """The posterior's geometric mean of the scales, and the log evidence of them all."""
    best, total, logarithm = -math.inf, 0.0, 0.0
    for index in range(len(SCALES)):
        if prior.weights[index] > 0:
            best = max(best, evidences[index])
    for index in range(len(SCALES)):
        if prior.weights[index] > 0:
            weight = prior.weights[index] * math.exp(evidences[index] - best)
            total += weight
            logarithm += weight * math.log(SCALES[index])
    return math.exp(logarithm / total), best + math.log(total)


@kernel
def adopt(track: Record, span: float) -> None:
    """Move the estimate to the narrowed belief, leaving the filter's own mean where it is."""
    shift = track.narrow_offset
    for state in range(GYRO_STATES, STATES):
        shift[state] = track.offset[state]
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
    _repay(track, span)
    _publish_covariances(track, span)


@kernel
def _repay(track: Record, span: float) -> None:
    """When the gyro's errors become better known, the rates slowly give back the angle that they let through."""
    for row in range(3):
        for state in range(GYRO_BIAS, GYRO_STATES):
            track.sensitivity[row, state] *= 1 - span / DEBT_MEMORY
            track.sensitivity[row, state] += track.transition[row, state]
            track.debt[row] += track.sensitivity[row, state] * track.narrow_offset[state]
    debt = vector(track.debt)
    share = 0.0 if track.at_rest else min(1 / REPAYMENT_TIME, LARGEST_REPAYMENT / (norm(debt) + 1e-12))
    store(track.repayment, rotate(inverse(quaternion(track.attitude)), scale(debt, share)))
    store(track.debt, scale(debt, 1 - share * span))


@kernel
def _publish_covariances(track: Record, span: float) -> None:
    covariance, published = track.narrow_covariance, track.attitude_covariance
    # Users gate on the heading's variance, and expect it never to fall.
    least = published[2, 2] + span * track.gyro_noise**2
    cosine, sine = math.cos(track.heading), math.sin(track.heading)
    turn = (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, 1.0)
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
    published[2, 2] = max(published[2, 2], least)
