"""Turn what training learned into a whole model, by measuring against the truth the errors that it leaves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.network import NetworkWeights
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.training.profile_accelerometer import Labelled, with_accelerometer
from dedrl_denoiser_node.training.stretches import Truth, integrate, logarithm, seconds, unbroken_stretches
from selfnoise_common.arrays import Booleans, Floats
from selfnoise_common.samples import ImuSamples, Poses

_GRID = 0.1  # s between the attitudes that are compared
_SPANS = (5, 10, 20, 40, 80, 160)  # in steps of that grid
_BIAS_SPAN = 40
_LEAST_SPREAD = 2e-4  # rad/s
_UNSEEN_SPREAD = 2e-3  # rad/s from run to run, when there is only one run to judge by
_MATRIX_SPREAD = 1.3e-3  # of a matrix that is fitted to one run
_TURN_NOISE = 4e-4  # √s
_UNAIDED = 0.3  # the weight of the errors that the calibration leaves without the network
_REST_TRUST = 0.4  # most of the scatter of the runs' offsets at rest is the noise of measuring them
_NEW_RUN = 1.5  # how much more bias is left in a new run than in those trained on
_LEVEL_WORLD = 0.1  # rad: a larger tilt error means that the truth's z does not point up
_STILL = 6e-3  # rad in a second
_POSTURE_MARGIN = np.radians(30)


@dataclass(frozen=True)
class _Drift:
    """A stretch's open-loop attitude against the truth, on a grid."""

    misfit: Floats  # (K, 3, 3) R R_trueᵀ
    levers: Floats  # (K, 3, 3) ∫ R dt, by which a bias becomes an error
    known: Booleans  # (K,)
    still_rates: Floats  # (M, 3) the mean clean rate of each second in which the truth stands still
    still_ups: Floats  # (M, 3) and the direction of gravity then

    def increments(self, span: int) -> tuple[Floats, Floats]:
        """The errors (M, 3) over `span` grid steps, and their derivatives (M, 3, 3) by the bias."""
        starts = np.flatnonzero(self.known[span:] & self.known[:-span])
        errors = logarithm(self.misfit[starts + span] @ self.misfit[starts].transpose(0, 2, 1))
        return errors, self.levers[starts + span] - self.levers[starts]


def finish_model(
    gyro_matrix: Floats,
    gyro_bias: Floats,
    network: NetworkWeights | None,
    runs: list[tuple[ImuSamples, Poses | None]],
    provenance: dict[str, Any],
) -> GyroModel:
    """Complete a model from `runs`, whose stamps rise and whose truth is on the IMU's clock and in its frame."""
    profile = Profile(lag=np.array(0.5), posture=measure_posture([imu for imu, _ in runs]))
    model = GyroModel(Calibration(gyro_matrix, gyro_bias), network, profile, provenance)
    labelled = [(unbroken_stretches(imu), Truth(poses)) for imu, poses in runs if poses and len(poses.stamps) > 1]
    errors = _gyro_errors(model, labelled)
    if network is not None:
        # A run that starts in motion gives the network nothing to go by.
        unaided = _gyro_errors(replace(model, network=None), labelled)
        errors = {name: (1 - _UNAIDED) * value + _UNAIDED * unaided[name] for name, value in errors.items()}
    model = replace(model, profile=replace(profile, **errors))
    return _with_honest_covariance(with_accelerometer(model, labelled), labelled)


def bias_covariance(departures: Floats) -> Floats:
    """The covariance to expect of a new run's bias, from the (N, 3) biases that the model leaves in its own runs."""
    count = len(departures)
    sample = departures.T @ departures / max(count - 1, 1)
    # A few runs lie in a plane by chance.
    unsure = _LEAST_SPREAD**2 + (_UNSEEN_SPREAD / count**2) ** 2 + np.trace(sample) / count**3
    return np.asarray(0.9 * sample + 0.1 * np.diag(np.diag(sample)) + unsure * np.eye(3))


def measure_posture(runs: list[ImuSamples]) -> Floats:
    """The mean direction of gravity, and the least cosine to it that is still familiar."""
    accelerations = np.concatenate([imu.accelerations for imu in runs])
    ups = accelerations / (np.linalg.norm(accelerations, axis=1, keepdims=True) + 1e-9)
    up = ups.mean(axis=0) / (np.linalg.norm(ups.mean(axis=0)) + 1e-9)
    widest = np.arccos(np.clip(np.quantile(ups @ up, 0.01), -1, 1))
    return np.append(up, np.cos(min(widest + _POSTURE_MARGIN, np.pi)))


def _drift(denoiser: GyroDenoiser, imu: ImuSamples, truth: Truth) -> _Drift:
    denoiser.reset()
    times = seconds(imu.stamps, imu.stamps[0])
    rates = denoiser.process(imu).rate
    attitudes = integrate(imu.stamps, rates)
    rows = np.searchsorted(times, np.arange(0, times[-1] - 1e-6, _GRID))
    levers = np.cumsum(attitudes * np.gradient(times)[:, None, None], axis=0)[rows]
    true, known = truth.attitudes(imu.stamps[rows]).as_matrix(), truth.known(imu.stamps[rows])
    misfit = attitudes[rows] @ true.transpose(0, 2, 1)
    # How much faster than the truth the gyro turns about the vertical, in each second in which both stand still.
    starts = np.array([k for k in range(0, len(rows) - 10, 10) if known[k : k + 11].all()], dtype=int)
    turns = np.array([logarithm(true[starts].transpose(0, 2, 1) @ true[starts + k]) for k in (3, 7, 10)])
    still = np.linalg.norm(turns, axis=2).max(axis=0) < _STILL
    parts = [slice(rows[k], rows[k + 10]) for k in starts[still]]
    means, ups = (np.reshape([x[part].mean(axis=0) for part in parts], (-1, 3)) for x in (rates, imu.accelerations))
    ups /= np.linalg.norm(ups, axis=1, keepdims=True) + 1e-9
    return _Drift(misfit, levers, known, means - turns[-1, still], ups)


def _increments(run: list[_Drift], span: int) -> tuple[Floats, Floats]:
    parts = [(np.zeros((0, 3)), np.zeros((0, 3, 3))), *(drift.increments(span) for drift in run)]
    return np.concatenate([errors for errors, _ in parts]), np.concatenate([levers for _, levers in parts])


def _gyro_errors(model: GyroModel, labelled: list[Labelled]) -> dict[str, Floats]:
    """Each run's bias, and then how the error that it leaves grows: as σ²_truth + N²·T + K²·T³/3."""
    denoiser = GyroDenoiser(model, GyroSettings(open_loop=True))
    runs = [[_drift(denoiser, stretch, truth) for stretch in stretches] for stretches, truth in labelled]
    biases, offsets = [], []
    residuals: dict[int, list[Floats]] = {span: [np.zeros((0, 3))] for span in _SPANS}
    for run in runs:
        errors, levers = _increments(run, _BIAS_SPAN)
        if len(errors) < _BIAS_SPAN:
            continue
        biases.append(np.linalg.lstsq(levers.reshape(-1, 3), errors.ravel(), rcond=None)[0])
        at_rest = np.concatenate([((drift.still_rates - biases[-1]) * drift.still_ups).sum(axis=1) for drift in run])
        offsets += [np.clip(np.median(at_rest), -0.1, 0.1)] if len(at_rest) > 1 else []
        for span in _SPANS:
            errors, levers = _increments(run, span)
            residuals[span].append(errors - levers @ biases[-1])
    if not biases:
        return {}
    pooled = {span * _GRID: np.concatenate(parts) for span, parts in residuals.items()}
    # The median ignores the moments when the tracker mistook its markers. It is 2.366 for χ² with three degrees.
    variances = {span: np.median((x**2).sum(axis=1)) / 2.366 + 1e-12 for span, x in pooled.items() if len(x)}
    terms = np.array([np.array([1, span, span**3 / 3]) / variance for span, variance in variances.items()])
    _, noise, walk = np.sqrt(nnls(terms / terms.max(axis=0), np.ones(len(terms)))[0] / terms.max(axis=0))
    covariance = bias_covariance(np.clip(_NEW_RUN * np.array(biases), -0.1, 0.1))
    # One run's offset at rest may be chance.
    offset = np.sum(offsets) / (len(offsets) + 0.5)
    # The walk is fitted to all that drifts, of which the filter has other states for about half.
    return {
        "gyro_noise": np.clip(noise, 1e-4, 0.1),
        "turn_noise": np.array(_TURN_NOISE),
        "bias_covariance": covariance,
        # What moves the bias between runs, such as heat, moves it within them too.
        "bias_walk": np.clip(walk / 2, 1e-5, 0.01) ** 2 * covariance * 3 / np.trace(covariance),
        "rest_offset": np.array(offset),
        "rest_spread": _REST_TRUST
        * np.sqrt(np.sum((np.array(offsets) - offset) ** 2) / max(len(offsets) - 1, 1) + 1e-4**2),
        "gyro_matrix_spread": _MATRIX_SPREAD / np.sqrt(len(biases)),
    }


def _with_honest_covariance(model: GyroModel, labelled: list[Labelled]) -> GyroModel:
    """Run the filter, and fit its covariance to the errors that it makes, with a margin for new runs."""
    denoiser = GyroDenoiser(replace(model, profile=replace(model.profile, tilt_floor=np.array(0.0))))
    errors, variances = [], []
    for imu, truth in ((stretch, truth) for stretches, truth in labelled for stretch in stretches):
        denoiser.reset()
        estimate, rows = denoiser.process(imu), np.flatnonzero(truth.known(imu.stamps))[::5]
        if len(rows) > _BIAS_SPAN:
            misfit = (
                truth.attitudes(imu.stamps[rows]) * Rotation.from_quat(estimate.attitude[rows][:, [1, 2, 3, 0]]).inv()
            )
            _, _, z, w = misfit[0].as_quat()
            errors.append((Rotation.from_rotvec([0, 0, -2 * np.arctan2(z, w)]) * misfit).as_rotvec())
            variances.append(estimate.attitude_covariance[rows, ::4])
    if not errors:
        return model
    error, variance = np.abs(np.concatenate(errors)), np.concatenate(variances)
    tilt = 1.4 * np.quantile(error[:, :2], 0.95) / 2
    if tilt > _LEVEL_WORLD:
        return model
    gain = np.sqrt(0.5 + 1.5 * np.mean(error[:, 2] ** 2) / np.mean(variance[:, 2]))
    floor = np.sqrt(max(tilt**2 - np.median(variance[:, :2]), 0))
    return replace(model, profile=replace(model.profile, tilt_floor=floor, heading_gain=np.minimum(gain, 100)))
