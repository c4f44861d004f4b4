"""The gyro's matrix and bias, by Gauss-Newton on the increments. The network only has to learn what they leave."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from dedrl_denoiser_node.training.tracks import Increments, Track
from selfnoise_common.arrays import Floats

# Spans in frames, for each iteration. Short ones come first, while the errors over long ones could pass half a turn.
_SCHEDULE = ((2,), (2, 10), (10, 40, 160), (10, 40, 160))
_MATRIX_PRIOR = 0.05
_LIVELY = 0.1  # rad/s
_BIAS_PRIOR = 1.0  # rad/s
_RUN_PRIOR = 3e-3  # rad/s, of a run's bias about the common one
_USUAL_SPREAD = 1e-3  # rad/s, when there is only one run
_SPREAD_LIMITS = (2e-4, 1e-2)  # rad/s


@dataclass(frozen=True)
class LinearFit:
    """clean = matrix @ raw − bias. `spread` is the standard deviation of the bias from run to run, in rad/s."""

    matrix: Floats
    bias: Floats
    spread: float

    @property
    def zero_rate(self) -> Floats:
        """What the gyro reads when it does not turn."""
        return np.linalg.solve(self.matrix, self.bias)

    def rates(self, track: Track) -> Floats:
        return track.imu.rates @ self.matrix.T - self.bias


def fit_linear(tracks: list[Track]) -> LinearFit:
    """Each run gets a bias of its own during the fit, or its difference from the others would bend the matrix.

    The unknowns are the matrix less the identity (9), the common bias (3), and each run's departure from it (3 each).
    """
    tracks = [track for track in tracks if track.training.any()]
    runs = sorted({track.run for track in tracks})
    biases = np.repeat([_BIAS_PRIOR, _RUN_PRIOR], [3, 3 * len(runs)])
    precision = block_diag(_matrix_precision(tracks), np.diag(biases**-2))
    unknowns = np.zeros(len(precision))
    for spans in _SCHEDULE:
        hessian, gradient = precision.copy(), precision @ unknowns
        for track in tracks:
            own = np.r_[0:12, 12 + 3 * runs.index(track.run) + np.arange(3)]
            track_hessian, track_gradient = _normal_equations(track, unknowns[own], spans)
            hessian[np.ix_(own, own)] += track_hessian
            gradient[own] += track_gradient
        unknowns -= np.linalg.solve(hessian, gradient)
    departures = unknowns[12:].reshape(-1, 3)
    spread = np.sqrt(departures.var(axis=0, ddof=1).mean()) if len(runs) > 1 else _USUAL_SPREAD
    return LinearFit(np.eye(3) + unknowns[:9].reshape(3, 3).T, unknowns[9:12], float(np.clip(spread, *_SPREAD_LIMITS)))


def _matrix_precision(tracks: list[Track]) -> Floats:
    """A prior that leaves the matrix alone about axes that hardly turn, such as a wheeled robot's roll and pitch.

    What is measured there is mostly noise, and the best fit to noise is a gyro that ignores those axes.
    """
    rates = np.concatenate([track.frames()[track.training, :3] for track in tracks])
    variances, axes = np.linalg.eigh(np.cov(rates.T, bias=True))
    deviations = _MATRIX_PRIOR * np.clip(variances / _LIVELY**2, 1e-4, 1)
    return np.kron(axes / deviations**2 @ axes.T, np.eye(3))


def _normal_equations(track: Track, unknowns: Floats, spans: tuple[int, ...]) -> tuple[Floats, Floats]:
    raw = track.imu.rates
    increments = Increments(track, raw + raw @ unknowns[:9].reshape(3, 3) - unknowns[9:12] - unknowns[12:])
    levers = np.concatenate([*(increments.levers(axis) for axis in raw.T), *[-increments.levers()] * 2], axis=2)
    hessian, gradient = np.zeros((15, 15)), np.zeros(15)
    for span in spans:
        starts, errors = increments.errors(span, track.training)
        if len(starts) < span:
            continue
        sizes = np.linalg.norm(errors, axis=1) + 1e-9
        typical = max(float(np.median(sizes)), 1e-5)
        # Huber weights. Increments that overlap say the same thing `span` times.
        weights = np.minimum(1, 2 * typical / sizes) * 3 / (typical**2 * span)
        jacobian = (levers[starts + span] - levers[starts]).reshape(-1, 15)
        weighted = jacobian.T * np.repeat(weights, 3)
        hessian += weighted @ jacobian
        gradient += weighted @ errors.ravel()
    return hessian, gradient
