"""Whether the motor data explains the loudness of the sound, and at which lag."""

import numpy as np

from egonoise_node.training.calibration.frames import Frames, thin
from selfnoise_common.arrays import Floats

_BAND_EDGES = np.unique(np.geomspace(4, 480, 17).astype(np.int64))  # bins
_LAGS = np.arange(-0.3, 0.801, 0.02)  # s
_MOST_FRAMES = 1500
_FOLDS = 5
_RIDGE = 0.02


def _features(speeds: Floats) -> Floats:
    """Loudness in dB is roughly linear in these: the root of each relative speed, and the log of their total."""
    speeds = np.nan_to_num(speeds)
    relative = np.minimum(speeds / (np.quantile(speeds, 0.98, axis=0) + 1e-3), 2)
    total = np.square(relative).mean(axis=1, keepdims=True)
    features: Floats = np.hstack([np.sqrt(relative), np.log(total + 0.02) / 2, np.sqrt(total)])
    features -= features.mean(axis=0)
    return features


def _regress(features: Floats, levels: Floats) -> Floats:
    ridge = _RIDGE * np.square(features).sum(axis=0).mean() + 1e-6
    return np.linalg.solve(features.T @ features + ridge * np.eye(features.shape[1]), features.T @ levels)


def explain_loudness(frames: Frames) -> tuple[float, float]:
    """The best lag in s, and the share of the variance of the band levels that the speeds then predict.

    The share is measured on stretches that the fit has not seen, so it is near zero for an unrelated log.
    """
    chosen = thin(len(frames.power), _MOST_FRAMES)
    levels = np.log(np.add.reduceat(frames.power[chosen], _BAND_EDGES, axis=1)[:, :-1], dtype=np.float64)
    levels -= levels.mean(axis=0)
    levels *= np.sqrt(np.diff(_BAND_EDGES))  # wide bands fluctuate less by chance

    def misfit(lag: float) -> float:
        features = _features(frames.motion(lag, chosen)[:, :, 0])
        # The slight preference for no lag decides where the speeds barely change.
        return float(np.square(levels - features @ _regress(features, levels)).sum()) * (1 + 0.1 * abs(lag))

    coarse = min(_LAGS[::3], key=misfit)
    lag = round(float(min(coarse + np.arange(-0.04, 0.041, 0.01), key=misfit)), 3)
    features = _features(frames.motion(lag, chosen)[:, :, 0])
    folds = np.arange(len(levels)) * 2 * _FOLDS // len(levels) % _FOLDS
    error = sum(
        np.square(levels[folds == k] - features[folds == k] @ _regress(features[folds != k], levels[folds != k])).sum()
        for k in range(_FOLDS)
    )
    return lag, max(1 - float(error) / (float(np.square(levels).sum()) + 1e-9), 0.0)
