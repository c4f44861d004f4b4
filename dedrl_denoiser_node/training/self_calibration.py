"""A model from IMU recordings alone: bias, scale and misalignment, learned from gravity and rest."""

from dataclasses import dataclass

import numpy as np

from dedrl_denoiser_node.attitude.geometry import GRAVITY
from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.training.profile import bias_covariance, measure_posture
from dedrl_denoiser_node.training.self_calibration_fit import (
    ACCEL_BIAS,
    ACCEL_MATRIX,
    GYRO_BIAS,
    GYRO_MATRIX,
    UNKNOWNS,
    Piece,
    corrected,
)
from dedrl_denoiser_node.training.stretches import rows_of, unbroken_stretches
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.errors import ModelError, RecordingError
from selfnoise_common.samples import ImuSamples

# Seconds in a piece, and iterations. Short pieces come first, while the errors over long ones are far from linear.
_SCHEDULE = ((8, 2), (30, 3), (150, 3))
_SHORTEST_PIECE = 4.0  # s
_FIXED = 1e-9  # the prior that holds an unknown at zero
_RUN_SPREAD = 3e-4  # rad/s, of the bias from run to run
_GOOD_MATRIX = 0.0015
_GOOD_BIAS = 1e-3  # rad/s
_AXES = "xyz"


def _each(bias: float, scale: float, skew: float, accel_bias: float, accel_scale: float, accel_skew: float) -> Floats:
    gyro_matrix = np.where(np.eye(3), scale, skew).ravel()
    return np.concatenate([[bias] * 3, gyro_matrix, np.repeat([accel_bias, accel_scale, accel_skew], 3)])


# Standard deviations of the unknowns: on any IMU, on a usual one, and below which the motion has revealed them.
_PRIOR = _each(0.05, 0.05, 0.02, 1.0, 0.03, 0.01)
_USUAL = _each(0.02, 0.003, 0.003, 0.15, 0.02, 0.003)
_KNOWN = _each(0.01, 0.0125, 0.005, 0.3, 0.009, 0.003)
_IS_MATRIX = _each(0, 1, 1, 0, 1, 1) > 0


@dataclass(frozen=True)
class _Fit:
    errors: Floats  # (UNKNOWNS,)
    covariance: Floats  # (UNKNOWNS, UNKNOWNS)
    departures: Floats  # (runs, 3) of each run's bias from the common one


def self_calibrate(runs: list[ImuSamples]) -> tuple[GyroModel, list[str]]:
    """Return the model, and lines that tell the user what was learned and which movements to add.

    The readings must be finite and in SI units, and their stamps must rise.
    """
    runs = [rows_of(imu, np.flatnonzero(imu.accelerations.any(axis=1))) for imu in runs]
    stretches = [[x for x in unbroken_stretches(imu) if _duration(x) >= _SHORTEST_PIECE] for imu in runs]
    stretches = [run for run in stretches if run]
    if not stretches:
        raise RecordingError(f"calibrating needs at least {_SHORTEST_PIECE:g} s of IMU data without a gap")

    fit = _Fit(np.zeros(UNKNOWNS), np.diag(_PRIOR**2), np.zeros((len(stretches), 3)))
    try:
        for length, iterations in _SCHEDULE:
            pieces = [[piece for stretch in run for piece in _cut(stretch, length)] for run in stretches]
            for _ in range(iterations):
                fit = _step(pieces, fit, _PRIOR, refit=length > _SCHEDULE[0][0])
        spreads = _honest_spreads(fit, pieces)
        prior = _second_prior(fit.errors, spreads)
        for _ in range(3):
            fit = _step(pieces, fit, prior, refit=False)
        calibration = corrected(Calibration(), fit.errors)
    except ModelError as error:
        raise RecordingError("no calibration explains these readings: is the acceleration this gyro's own?") from error

    revealed = prior > _FIXED
    spreads = np.where(revealed, np.minimum(spreads, _honest_spreads(fit, pieces)), spreads)
    lines = _report(calibration, spreads, revealed, any(piece.steady.sum() > 1 for run in pieces for piece in run))
    provenance = {
        "method": "self-calibration",
        "seconds": round(sum(_duration(stretch) for run in stretches for stretch in run), 1),
        "report": lines,
    }
    return GyroModel(calibration, None, _profile(fit, spreads, revealed, runs), provenance), lines


def _duration(imu: ImuSamples) -> float:
    return float(imu.stamps[-1] - imu.stamps[0]) * 1e-9


def _cut(imu: ImuSamples, length: float) -> list[Piece]:
    parts = np.array_split(np.arange(len(imu.stamps)), int(np.ceil(_duration(imu) / length)))
    cuts = [rows_of(imu, rows) for rows in parts if len(rows) > 3]
    return [Piece(cut) for cut in cuts if _duration(cut) >= 2]


def _step(pieces: list[list[Piece]], fit: _Fit, prior: Floats, refit: bool) -> _Fit:
    """One Gauss-Newton step. `prior` holds standard deviations. Each run has a bias of its own."""
    free = prior > _FIXED
    unknowns = np.concatenate([fit.errors * free, fit.departures.ravel()])
    precision = np.append(prior, np.full(fit.departures.size, _RUN_SPREAD)) ** -2.0
    hessian, gradient = np.diag(precision), -precision * unknowns
    for index, run in enumerate(pieces):
        own = np.eye(UNKNOWNS, len(unknowns))
        own[GYRO_BIAS, UNKNOWNS + 3 * index : UNKNOWNS + 3 * index + 3] = np.eye(3)
        for piece in run:
            evidence = piece.weigh(own @ unknowns, refit)
            hessian += own.T @ evidence.hessian @ own
            gradient += own.T @ evidence.gradient
    scaling = np.outer(precision, precision) ** -0.5
    covariance = np.linalg.inv(hessian * scaling) * scaling
    unknowns = unknowns + covariance @ gradient
    return _Fit(unknowns[:UNKNOWNS] * free, covariance[:UNKNOWNS, :UNKNOWNS], unknowns[UNKNOWNS:].reshape(-1, 3))


def _honest_spreads(fit: _Fit, pieces: list[list[Piece]]) -> Floats:
    """Where the true motion goes with the attitude, as a multirotor's does, a wrong matrix explains some of it away.

    Each second of such motion can pull an element by about its variance, which matters when that is not small.
    """
    variances = np.diag(fit.covariance)
    moving = sum(int((~piece.steady).sum()) for run in pieces for piece in run)
    pull = np.where(_IS_MATRIX, 0.5 * moving * variances, 0)
    return np.asarray(np.maximum(np.sqrt(variances), pull))


def _second_prior(errors: Floats, spreads: Floats) -> Floats:
    """Hold each unknown to its usual size unless it is clearly larger, and at zero if little is known of it."""
    prior = np.maximum(np.where(np.abs(errors) > 1.5 * spreads, np.abs(errors), 0), _USUAL)
    known = (spreads < _KNOWN) | ((np.abs(errors) > 2.5 * spreads) & (spreads < 3 * _KNOWN))
    # The gyro's scales are measured against the accelerometer's, so those cannot then be taken as perfect.
    if known[GYRO_MATRIX][::4].sum() > 1:
        known[ACCEL_BIAS] = known[ACCEL_MATRIX] = True
    return np.where(known, prior, _FIXED)


def _profile(fit: _Fit, spreads: Floats, revealed: Booleans, runs: list[ImuSamples]) -> Profile:
    unknown, spreads = Profile(), spreads.copy()
    # What was left alone is as unsure as on any unknown IMU.
    spreads[GYRO_BIAS] = np.minimum(spreads[GYRO_BIAS], np.sqrt(np.diag(unknown.bias_covariance)))
    matrix_spread = min(float(np.sqrt(np.mean(spreads[GYRO_MATRIX] ** 2))), float(unknown.gyro_matrix_spread))
    return Profile(
        turn_noise=np.array(1e-3) if revealed[GYRO_MATRIX].all() else unknown.turn_noise,
        bias_covariance=bias_covariance(fit.departures) + np.diag(spreads[GYRO_BIAS] ** 2),
        gyro_matrix_spread=np.array(matrix_spread),
        accel_bias_spread=np.array(np.median(spreads[ACCEL_BIAS])).clip(0.02, unknown.accel_bias_spread),
        accel_matrix_spread=np.array(np.median(spreads[ACCEL_MATRIX])).clip(0.002, unknown.accel_matrix_spread),
        lag=np.array(0.5),
        posture=measure_posture(runs),
    )


def _report(calibration: Calibration, spreads: Floats, revealed: Booleans, rested: bool) -> list[str]:
    matrix_spreads, matrix_revealed = spreads[GYRO_MATRIX].reshape(3, 3), revealed[GYRO_MATRIX].reshape(3, 3)
    lines = []
    for axis, name in enumerate(_AXES):
        bias = f"bias {np.degrees(calibration.gyro_bias[axis]):+.3f} ± {np.degrees(spreads[axis]):.3f}°/s"
        scale = f"scale {calibration.gyro_matrix[axis, axis]:.4f} ± {matrix_spreads[axis, axis]:.4f}"
        bias = bias if revealed[axis] else "bias not revealed, and left alone"
        scale = scale if matrix_revealed[axis, axis] else "scale not revealed, and left alone"
        lines.append(f"Gyro {name}: {bias}; {scale}.")
    if not rested or (spreads[GYRO_BIAS] > _GOOD_BIAS).any():
        lines.append("To improve the bias, add 10 s of standing still.")
    lines += [
        f"To improve the {name} axis's scale and alignment, add full turns about {name} while it is level, "
        "both ways, pausing after each quarter turn."
        for axis, name in enumerate(_AXES)
        if matrix_spreads[:, axis].max() > _GOOD_MATRIX
    ]
    if spreads[ACCEL_BIAS].max() > 0.005 * GRAVITY:
        lines.append("To improve the accelerometer's calibration, add 3 s of rest on each of the IMU's six sides.")
    return lines
