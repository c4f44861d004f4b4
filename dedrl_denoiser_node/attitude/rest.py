"""Learning the bias about the vertical, which gravity cannot show, while the robot stands still."""

import math

from dedrl_denoiser_node.attitude.geometry import Record, Vector, add, dot, norm, scale, transform, vector
from dedrl_denoiser_node.attitude.kalman import observe
from dedrl_denoiser_node.attitude.track import GYRO_BIAS, REST_EPOCHS, STATES
from selfnoise_common.jit import kernel

STEADY_RATE = 0.017  # rad/s, the most that the epochs' mean rates may scatter
STEADY_ACCELERATION = 0.3  # m/s², likewise
SETTLING_EPOCHS = 3  # the newest ones may hold the start of a movement
USUAL_BIAS = 0.035  # rad/s: 2°/s
BIAS_STEP = 0.002  # rad/s that a known bias may change unnoticed
SCATTER_GAIN = 1.0
BIAS_SHIFT = 5e-4  # rad/s for each m/s² of vibration


@kernel
def observe_rest(track: Record, prior: Record, span: float, vibration: float) -> None:
    """If the readings are steady, and their rate about the vertical can be a bias, measure it as one."""
    for axis in range(3):
        track.recent[track.epochs % REST_EPOCHS, axis] = track.rate_sum[axis] / span
        track.recent[track.epochs % REST_EPOCHS, 3 + axis] = track.acceleration_sum[axis] / span
    track.epochs += 1
    track.at_rest = 0
    if vibration > track.rest_vibration:
        for state in range(GYRO_BIAS, GYRO_BIAS + 3):
            track.covariance[state, state] += BIAS_SHIFT**2 * (min(vibration, 2.0) - min(track.rest_vibration, 2.0))
        track.rest_vibration = vibration
    if track.epochs < REST_EPOCHS:
        return
    rate, rate_scatter = _settled(track, 0)
    if rate_scatter > STEADY_RATE**2:
        return
    gravity, gravity_scatter = _settled(track, 3)
    if gravity_scatter > STEADY_ACCELERATION**2 or norm(gravity) < 5:
        return

    up = scale(gravity, 1 / norm(gravity))
    bias = track.errors[GYRO_BIAS], track.errors[GYRO_BIAS + 1], track.errors[GYRO_BIAS + 2]
    turning = dot(up, add(rate, bias, -1.0))
    noise = max(SCATTER_GAIN * rate_scatter / 3, 1e-9)
    variance = max(dot(up, transform(track.covariance[GYRO_BIAS:, GYRO_BIAS:], up)), 0.0)
    if abs(turning) > BIAS_STEP + 4 * math.sqrt(variance + noise / (REST_EPOCHS - SETTLING_EPOCHS)):
        if abs(dot(up, rate)) > 0.3 * abs(dot(up, bias)):
            return
        # This is much nearer to zero than the bias, so what was learned as the bias was a turn.
        for row in range(3):
            for column in range(3):
                track.covariance[GYRO_BIAS + row, GYRO_BIAS + column] += turning**2 * up[row] * up[column]
    elif abs(turning) > BIAS_STEP and abs(dot(up, rate)) > _plausible_bias(prior, rate, up):
        return
    observe(track.covariance, track.offset, track.gain, STATES, GYRO_BIAS, up, turning, noise)
    track.at_rest, track.rest_vibration = 1, vibration


@kernel
def _settled(track: Record, first: int) -> tuple[Vector, float]:
    """The mean of three columns without the newest epochs, and the mean square distance from it of all epochs."""
    recent, mean, scatter = track.recent, (0.0, 0.0, 0.0), 0.0
    for age in range(SETTLING_EPOCHS, REST_EPOCHS):
        row = (track.epochs - 1 - age) % REST_EPOCHS
        values = recent[row, first], recent[row, first + 1], recent[row, first + 2]
        mean = add(mean, values, 1 / (REST_EPOCHS - SETTLING_EPOCHS))
    for row in range(REST_EPOCHS):
        for axis in range(3):
            scatter += (recent[row, first + axis] - mean[axis]) ** 2
    return mean, scatter / REST_EPOCHS


@kernel
def _plausible_bias(prior: Record, rate: Vector, up: Vector) -> float:
    """The largest steady rate about the vertical that is taken for a bias rather than a turn.

    A steady rate about the horizontal that leaves gravity where it is must be a bias. Its size is the evidence for
    how large a bias this gyro has.
    """
    shown = norm(add(rate, up, -dot(up, rate)))
    x, y, z = transform(prior.bias_axes, up)
    expected = math.sqrt(dot((x * x, y * y, z * z), vector(prior.bias_variances)))
    return max(4 * expected, min(5 * shown, USUAL_BIAS), 1.5 * shown)
