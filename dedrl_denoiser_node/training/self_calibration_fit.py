"""What a piece of a recording says about both sensors' calibration, with no ground truth.

Integrating the readings gives a velocity. An error in the calibration tilts the attitude, gravity leaks in, and that
velocity runs away, whereas the true one stays small. So the velocities of a piece are the residuals of a least-squares
problem, weighted by a Gaussian model of how the IMU really moved and of how the gyro's noise adds up.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.attitude.geometry import GRAVITY, from_gravity
from dedrl_denoiser_node.attitude.rest import STEADY_ACCELERATION, STEADY_RATE, USUAL_BIAS
from dedrl_denoiser_node.attitude.track import SYMMETRIC
from dedrl_denoiser_node.model import Calibration
from dedrl_denoiser_node.training.stretches import integrate, seconds
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.samples import ImuSamples

# The unknowns, which `corrected` takes off a calibration.
GYRO_BIAS, GYRO_MATRIX, ACCEL_BIAS, ACCEL_MATRIX = slice(0, 3), slice(3, 12), slice(12, 15), slice(15, 21)
UNKNOWNS = 21

_BIN = 1.0  # s
_GYRO_NOISE = 2e-4  # rad/√s
_TURN_NOISE = 7e-4  # √s: more of it for each rad/s of rate
_ACCEL_NOISE = 3e-3  # m/s/√s
_REST_ERROR = 1e-4  # rad/s by which the bias at rest may differ from the bias in motion
_LEVER = 0.5  # m from the IMU to the point that it turns about
_CRUISE = 1.0  # m/s of velocity that is fixed in the body
_LEAN = 1.0  # how far the acceleration follows the tilt: 1 on a multirotor
_SPREAD_SYMMETRIC = np.eye(6)[np.array(SYMMETRIC)]  # (3, 3, 6)


def corrected(calibration: Calibration, errors: Floats) -> Calibration:
    gyro = np.eye(3) - errors[GYRO_MATRIX].reshape(3, 3)
    accel = np.eye(3) - _SPREAD_SYMMETRIC @ errors[ACCEL_MATRIX]
    return Calibration(gyro, gyro @ errors[GYRO_BIAS], accel, accel @ errors[ACCEL_BIAS])


@dataclass(frozen=True)
class Evidence:
    """Gauss-Newton's normal equations for a step in the unknowns."""

    hessian: Floats
    gradient: Floats


class Piece:
    """An unbroken part of a recording, at least a few seconds long."""

    def __init__(self, imu: ImuSamples) -> None:
        self.imu, self._times = imu, seconds(imu.stamps, imu.stamps[0])
        self._edges = np.arange(int(self._times[-1] / _BIN) + 1) * _BIN
        self._motion = np.log([[0.3, 0.3, 2.0, 0.01, 0.01]] * 2)  # across gravity, and along it
        tenths = np.linspace(0, self._edges[-1], 10 * len(self._edges) - 9)
        rates, felt = (_means(x, self._times, tenths).reshape(-1, 10, 3) for x in (imu.rates, imu.accelerations))
        self._rate_scatter = rates.var(axis=1).sum(axis=1)
        self.steady: Booleans = (self._rate_scatter < STEADY_RATE**2) & (
            felt.var(axis=1).sum(axis=1) < (STEADY_ACCELERATION / 2) ** 2
        )

    def weigh(self, errors: Floats, refit: bool) -> Evidence:
        """The evidence about `errors`. With `refit`, first fit the model of the true motion to the residuals."""
        calibration = corrected(Calibration(), errors)
        rates, felt = calibration.rates(self.imu.rates), calibration.accelerations(self.imu.accelerations)
        attitudes = integrate(self.imu.stamps, rates)
        up = np.einsum("nij,nj->i", attitudes, felt)
        attitudes = Rotation.from_quat(np.roll(from_gravity(tuple(up)), -1)).as_matrix() @ attitudes
        acceleration = np.einsum("nij,nj->ni", attitudes, felt) - [0, 0, GRAVITY]
        velocities = _means(_integral(acceleration, self._times), self._times, self._edges)
        mean_rates = _means(rates, self._times, self._edges)
        still = self.steady & (np.linalg.norm(mean_rates, axis=1) < USUAL_BIAS)
        effects = self._effects(calibration, attitudes, errors, still)

        rows = []
        for group, axes in enumerate(([0, 1], [2])):
            noise = self._noise(mean_rates, tilting=group == 0)
            if refit:
                self._motion[group] = _fit_motion(self._motion[group], noise, still, velocities[:, axes])
            factor = cholesky(noise + _motion(self._motion[group], still), lower=True)
            for axis in axes:
                rows.append(
                    solve_triangular(factor, np.column_stack([effects[:, axis], velocities[:, axis]]), lower=True)
                )
        if still.sum() > 1:
            spread = np.sqrt(_REST_ERROR**2 + self._rate_scatter[still].mean() / 15 / still.sum())
            rest = np.zeros((3, rows[0].shape[1]))
            rest[:, GYRO_BIAS], rest[:, -1] = calibration.gyro_matrix, np.median(mean_rates[still], axis=0)
            rows.append(rest / spread)

        # The last columns are the lever arm, cruise and lean, which belong to this piece alone, and then the residual.
        design = np.concatenate(rows)
        normal = design.T @ design
        own, kept = np.arange(UNKNOWNS, UNKNOWNS + 7), np.r_[:UNKNOWNS, -1]
        precision = normal[np.ix_(own, own)] + np.diag(np.repeat([_LEVER, _CRUISE, _LEAN], [3, 3, 1]) ** -2.0)
        normal = normal[np.ix_(kept, kept)] - normal[np.ix_(kept, own)] @ np.linalg.solve(
            precision, normal[np.ix_(own, kept)]
        )
        return Evidence(normal[:-1, :-1], normal[:-1, -1])

    def _effects(self, calibration: Calibration, attitudes: Floats, errors: Floats, still: Booleans) -> Floats:
        """(bins, 3, UNKNOWNS + 7): the velocity that each unknown would add."""
        every = max(int(len(self._times) / self._times[-1] / 25), 1)  # slopes need no more than 25 Hz
        times, attitudes = self._times[::every], attitudes[::every]
        rates = self.imu.rates[::every] - errors[GYRO_BIAS]
        turns = np.concatenate(
            [attitudes @ calibration.gyro_matrix, (attitudes[..., None] * rates[:, None, None]).reshape(-1, 3, 9)], 2
        )
        tilts = _integral(turns, times)
        leaks = GRAVITY * np.stack([tilts[:, 1], -tilts[:, 0], np.zeros_like(tilts[:, 0])], axis=1)
        # Gravity stands in for the reading. Otherwise shrinking the accelerometer would explain the true motion away.
        gravity = GRAVITY * attitudes[:, 2]
        stretches = attitudes @ np.einsum("ijk,nj->nik", _SPREAD_SYMMETRIC, gravity)
        velocities = _integral(np.concatenate([leaks, attitudes, stretches], axis=2), times)
        moving = ~still[np.minimum(times // _BIN, len(still) - 1).astype(int)]
        lean = (attitudes @ gravity.mean(axis=0)) * [1, 1, 0] * moving[:, None]
        own = np.concatenate(
            [np.gradient(attitudes, times, axis=0), attitudes, _integral(lean, times)[..., None]], axis=2
        )
        return _means(np.concatenate([velocities, own], axis=2), times, self._edges)

    def _noise(self, mean_rates: Floats, tilting: bool) -> Floats:
        """The covariance of the bins' velocities that comes from the sensors' noise, and from not knowing the start."""
        count = len(mean_rates)
        ages = np.maximum(np.arange(count)[:, None] - np.arange(count) + 0.5, 0) * _BIN
        covariance = 100 + _ACCEL_NOISE**2 * _BIN * np.minimum.outer(np.arange(count) + 0.5, np.arange(count) + 0.5)
        if tilting:
            walk = (_GYRO_NOISE**2 + _TURN_NOISE**2 * (mean_rates**2).sum(axis=1)) * _BIN
            return np.asarray(covariance + (GRAVITY**2 * ages * walk) @ ages.T + np.outer(ages[:, 0], ages[:, 0]))
        # Gravity differs from place to place, and the accelerometer's bias from run to run.
        return np.asarray(covariance + 0.01**2 * np.outer(ages[:, 0], ages[:, 0]))


def _integral(values: Floats, times: Floats) -> Floats:
    return np.asarray(cumulative_trapezoid(values, times, axis=0, initial=0))


def _means(values: Floats, times: Floats, edges: Floats) -> Floats:
    """The means of `values` between `edges`, which are evenly spaced."""
    totals = make_interp_spline(times, _integral(values, times), k=1)(edges)
    return np.asarray(np.diff(totals, axis=0) / (edges[1] - edges[0]))


def _motion(logarithms: Floats, still: Booleans) -> Floats:
    """The covariance of the bins' true velocities: a position that stays near home, and a velocity that is partly
    white and partly a random walk. At rest only a tremor is left."""
    speed, reach, memory, tremor, drive = np.exp(logarithms)
    moving, edges = ~still, np.append(0, np.cumsum(~still))
    positions = reach**2 * np.exp(-np.abs(edges[:, None] - edges) * _BIN / memory)
    returning = np.diff(np.diff(positions, axis=0), axis=1) / _BIN**2
    wandering = drive**2 * np.minimum.outer(edges[1:], edges[1:])
    return np.asarray(returning + wandering + np.diag(speed**2 * moving + tremor**2))


def _fit_motion(start: Floats, noise: Floats, still: Booleans, velocities: Floats) -> Floats:
    def misfit(logarithms: Floats) -> float:
        factor = cholesky(noise + _motion(logarithms, still), lower=True, check_finite=False)
        whitened = solve_triangular(factor, velocities, lower=True, check_finite=False)
        return float((whitened**2).sum() / 2 + velocities.shape[1] * np.log(np.diag(factor)).sum())

    bounds = np.log([(0.01, 100), (0.01, 100), (0.5, 30), (0.003, 10), (1e-3, 10)])
    return np.asarray(minimize(misfit, start, method="L-BFGS-B", bounds=bounds, options={"maxiter": 12, "eps": 1e-3}).x)
