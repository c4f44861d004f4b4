"""Finding each motor's map from speed to frequency (Eq. 2), and the lag of the sound.

A line that follows a motor stays at one order: one ratio of frequency to speed. On a logarithmic frequency axis,
shifting each frame by its speed and adding up the frames therefore shows every order at once, and the fundamental is
the order whose multiples stand out most. Motors are taken strongest first, and each one's lines are then erased, so
that a silent motor cannot claim those of another that moves with it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.optimize import minimize

from egonoise_node.motors import MAX_RATIO, FrequencyMap
from egonoise_node.noise_model.peaks import comb_salience
from egonoise_node.noise_model.robot import HARMONICS
from egonoise_node.stft import BIN_WIDTH, BINS
from egonoise_node.training.calibration.frames import Frames, thin
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.jit import kernel

_STEP = 0.002  # of the logarithmic axis: one bin at the top of the spectrum
_AXIS = np.exp(np.arange(np.log(2), np.log(BINS - 2), _STEP))  # bins
_SLOWEST = 0.12  # of the top speed; slower frames are left out
_MULTIPLES = np.round(np.log(np.arange(1, HARMONICS + 1)) / _STEP).astype(np.int64)
_MOST_FRAMES = 1200
_SURROUNDINGS = (15, 91)  # bins
_STEEPEST = 6.0  # elasticity, as of a pulse width at a fifth of its range
_BLADES = np.arange(1, 7)  # a rotor's ratio is one of these
_LAGS = (0.05, 0.0, 0.1, 0.17)  # s, tried beside the lag of the loudness
_STEADY = 0.004  # a speed that varies less, relative to itself, cannot be told from a constant one
_CLEAR = 3.0  # standard deviations at which one line counts
_LEAST_SCORE = 5.0
_SURE_SCORE = 20.0  # at which a comb settles the lag


@kernel
def _add_shifted(salience: Floats, shifts: Integers, usual: Floats, sums: Floats) -> None:
    for t in range(len(shifts)):
        if shifts[t] >= 0:
            for n in range(salience.shape[1]):
                sums[np.uint64(shifts[t] + n)] += salience[t, n] - usual[n]


def _salience(power: Floats) -> Floats:
    """How far each bin (T, BINS) stands above its surroundings, where those are taken narrowly and widely."""
    logs = np.log(power)
    logs -= uniform_filter1d(logs.mean(axis=0), 9)
    total = np.zeros_like(logs)
    for width in _SURROUNDINGS:
        peaks = np.log1p(np.exp(np.minimum(logs - uniform_filter1d(logs, width), 5) - 1))
        total += peaks - uniform_filter1d(peaks, width)
    return total


@dataclass(frozen=True)
class _Comb:
    """A candidate map, and the evidence for each of its harmonics in standard deviations."""

    score: float
    map: FrequencyMap
    lag: float
    evidence: Floats

    @property
    def weights(self) -> Floats:
        return np.clip(self.evidence - 1, 0, 10).astype(np.float32)


class _Search:
    """The peaks of the sound that no motor has claimed yet. Motors are numbered as in `Frames.names`."""

    def __init__(self, frames: Frames) -> None:
        self._frames, self._chosen = frames, thin(len(frames.power), _MOST_FRAMES)
        self._salience = _salience(frames.power[self._chosen])
        self._speeds: dict[float, Floats] = {}
        self._resample()

    def speeds(self, motor: int, lag: float) -> Floats:
        if lag not in self._speeds:
            self._speeds[lag] = np.nan_to_num(self._frames.motion(lag, self._chosen)[:, :, 0])
        return self._speeds[lag][:, motor]

    def _resample(self) -> None:
        below, part = _AXIS.astype(np.int64), (_AXIS % 1).astype(np.float32)
        salience = self._salience
        self._logarithmic = salience.take(below, axis=1) * (1 - part) + salience.take(below + 1, axis=1) * part

    def _orders(self, drive: Floats, steady: bool) -> tuple[Floats, float]:
        """The evidence for a line at each point of `_AXIS` and beyond, when `drive` is at the value also returned."""
        top = float(np.quantile(drive[drive > 0], 0.98))
        used = (drive > _SLOWEST * top) & (drive < 1.5 * top)
        top = float(drive[used].max())
        shifts = np.where(used, np.log(top / np.maximum(drive, 1e-3 * top)) / _STEP + 0.5, -1).astype(np.int64)
        sums = np.zeros(len(_AXIS) + shifts.max(), np.float32)
        # Peaks that stay where they are, from a fan or a resonance, are no lines of a motor whose speed varies.
        usual = (used / np.float32(used.sum())).astype(np.float32) @ self._logarithmic * (not steady)
        _add_shifted(self._logarithmic, shifts, usual, sums)
        counts = np.cumsum(np.bincount(shifts[used], minlength=len(sums)))
        counts[len(_AXIS) :] -= counts[: -len(_AXIS)].copy()
        orders = sums / np.sqrt(counts + 10)
        # Low frequencies fill most of the axis but few bins, so the spread is measured over evenly spaced bins.
        even = orders[np.searchsorted(_AXIS, np.arange(3, BINS - 3))]
        return orders / (1.48 * np.median(np.abs(even)) + 1e-9), top

    def _best_comb(self, speeds: Floats, shift: float, lag: float) -> _Comb:
        """The best map of the form slope · (speed + `shift`)."""
        drive = np.where(speeds > 0, np.maximum(speeds + shift, 0), 0)
        if np.count_nonzero(drive) < 8:
            return _Comb(0.0, FrequencyMap(0.0), lag, np.zeros(HARMONICS))
        steady = _is_steady(speeds)
        orders, top = self._orders(drive, steady)
        padded = np.concatenate([orders, np.zeros(_MULTIPLES[-1])]).astype(np.float32)
        total, scores = np.zeros(len(_AXIS), np.float32), np.zeros(len(_AXIS), np.float32)
        for count, multiple in enumerate(_MULTIPLES, 1):
            total += padded[multiple : multiple + len(_AXIS)]
            np.maximum(scores, total * count**-0.5, out=scores)
        preference = np.ones(len(_AXIS))
        if shift == 0:
            # While hovering, rotors turn so alike that each could pass for the source of the loudest one's lines.
            whole = np.rint(np.log(_BLADES / math.tau * top / BIN_WIDTH / _AXIS[0]) / _STEP).astype(np.int64)
            preference[whole[(whole >= 0) & (whole < len(_AXIS))]] = 4 if steady else 1.6
        best = int(np.argmax(scores * np.where(scores > _LEAST_SCORE, preference, 1)))
        score = float(scores[best])
        if score > _LEAST_SCORE:
            best = _true_fundamental(padded, best)
        slope = float(_AXIS[best]) * BIN_WIDTH / top
        return _Comb(score, FrequencyMap(slope, slope * shift), lag, padded[best + _MULTIPLES])

    def scan(self, motor: int, lags: list[float]) -> _Comb:
        """The best comb over `lags`, among the offsets that do best at the first of them."""
        shifts = self._shifts(motor, lags[0])
        if len(shifts) > 1:
            speeds = self.speeds(motor, lags[0])
            shifts = sorted(shifts, key=lambda shift: -self._best_comb(speeds, shift, lags[0]).score)[:5]
        finalists = (self._best_comb(self.speeds(motor, lag), shift, lag) for lag in lags for shift in shifts)
        return max(finalists, key=lambda comb: comb.score)

    def _shifts(self, motor: int, lag: float) -> list[float]:
        """What to add to a speed to make it proportional to the frequency: nothing, unless it is a throttle."""
        speeds = self.speeds(motor, lag)
        if self._frames.names[motor] not in self._frames.throttles or _is_steady(speeds):
            return [0.0]
        # The elasticity is the relative change in frequency per relative change in throttle. A step of the grid moves
        # the lines by about 0.3%, and the motor must turn for at least three quarters of the commands.
        low, middle, high = np.quantile(speeds[speeds > 0], [0.25, 0.5, 0.75])
        steepest = min(_STEEPEST, middle / (middle - low + 1e-9))
        count = int(np.clip(steepest * (high - low) / middle / 0.004, 12, 120))
        return [float(middle * (1 / elasticity - 1)) for elasticity in np.geomspace(1.25, 1 + steepest, count) - 1]

    def is_real(self, motor: int, comb: _Comb, trusted: bool) -> bool:
        """Whether a comb beats those found with the same speeds at the wrong times, and shows throughout.

        More is asked of it unless the log is already `trusted` to belong to the sound.
        """
        if not comb.score > _LEAST_SCORE or comb.map.ratio > MAX_RATIO:
            return False
        speeds, shift = self.speeds(motor, comb.lag), comb.map.offset / comb.map.slope
        if _is_steady(speeds):
            return bool(np.count_nonzero(comb.evidence > _CLEAR) >= 3)
        wrong = [np.roll(speeds[::-1], int(part * len(speeds))) for part in (0.0, 0.19, 0.41, 0.58, 0.83)]
        chance = [self._best_comb(each, shift, 0.0).score for each in wrong]
        used, salience = self._contrast(speeds)
        pitches = comb.map(speeds) / BIN_WIDTH
        parts = [comb_salience(salience[some], pitches[some], comb.weights) for some in np.array_split(used, 12)]
        steadiness = np.mean(parts) / (np.std(parts, ddof=1) + 1e-9) * np.sqrt(len(parts))  # Student's t
        if shift == 0 and np.abs(comb.map.ratio / _BLADES - 1).min() < 2 * _STEP:
            return bool(steadiness > 4)
        if trusted:
            return bool(comb.score > 1.45 * np.median(chance) and steadiness > 2)
        return bool(comb.score > min(2 * max(chance), 3.5 * np.median(chance)) and steadiness > 4)

    def _contrast(self, speeds: Floats) -> tuple[Integers, Floats]:
        """The frames in which a motor turns, and the salience less the peaks that do not move with it."""
        used = np.flatnonzero(speeds > _SLOWEST * np.quantile(speeds[speeds > 0], 0.98))
        return used, self._salience if _is_steady(speeds) else self._salience - self._salience[used].mean(axis=0)

    def given(self, motor: int, ratio: float, lags: list[float]) -> _Comb:
        """The comb of a known ratio, at the best of `lags`."""
        known, combs = FrequencyMap.from_ratio(ratio), []
        for lag in lags:
            evidence, speeds = np.zeros(HARMONICS), self.speeds(motor, lag)
            if np.count_nonzero(speeds) >= 8:
                orders, top = self._orders(speeds, _is_steady(speeds))
                places = np.log(known.slope * top / BIN_WIDTH / _AXIS[0]) / _STEP + _MULTIPLES
                evidence = np.interp(places, np.arange(len(orders)), orders, left=0, right=0)
            score = float((np.cumsum(evidence) / np.sqrt(np.arange(1, HARMONICS + 1))).max())
            combs.append(_Comb(score, known, lag, evidence))
        return max(combs, key=lambda comb: comb.score)

    def refine(self, motor: int, comb: _Comb, free_map: bool, free_lag: bool) -> _Comb:
        """Climb from a point of the grid to the best fit nearby."""
        start = self.speeds(motor, comb.lag)
        steady, weights, salience = _is_steady(start), comb.weights, self._contrast(start)[1]
        middle = float(np.median(start[start > 0]))
        pitch = comb.map.slope * middle + comb.map.offset
        free_tilt = free_map and not steady and self._frames.names[motor] in self._frames.throttles
        steps = np.diag([0.002, 0.02, 0.015])[[free_map, free_tilt, free_lag and not steady]]
        if not len(steps):
            return comb

        def moved(point: Floats) -> _Comb:
            stretch, tilt, delay = (point @ steps).tolist()
            slope = comb.map.slope * float(np.exp(stretch + tilt))
            offset = pitch * float(np.exp(stretch)) - slope * middle if free_tilt else 0.0
            return _Comb(comb.score, FrequencyMap(slope, offset), round(comb.lag + delay, 3), comb.evidence)

        def misfit(point: Floats) -> float:
            trial = moved(point)
            return -comb_salience(salience, trial.map(self.speeds(motor, trial.lag)) / BIN_WIDTH, weights)

        simplex = np.vstack([np.zeros(len(steps)), np.eye(len(steps))])
        options = {"initial_simplex": simplex, "xatol": 0.05, "fatol": np.inf, "maxfev": 80}
        return moved(minimize(misfit, simplex[0], method="Nelder-Mead", options=options).x)

    def height(self, motor: int, comb: _Comb) -> float:
        """The top frequency of a comb's lines, each weighted by its evidence."""
        top = comb.map(self.speeds(motor, comb.lag)).max()
        return float(top * np.linalg.norm(np.maximum(comb.evidence - _CLEAR, 0.01) * np.arange(1, HARMONICS + 1)))

    def erase(self, motor: int, comb: _Comb) -> None:
        """Subtract the mean salience of each cell: one harmonic, one distance from it, and one range of pitch."""
        pitches = comb.map(self.speeds(motor, comb.lag))[:, None] / BIN_WIDTH
        harmonics = np.maximum(np.rint(np.arange(BINS) / np.maximum(pitches, 1e-3)), 1)
        heard = np.append(comb.evidence > _CLEAR / 2, False)[np.minimum(harmonics, HARMONICS + 1).astype(np.int64) - 1]
        # A line also lowers the salience of its neighbours, so those are levelled too.
        near = heard & (pitches > 1.5) & (np.abs(np.arange(BINS) - harmonics * pitches) < 6)
        phases = np.rint(np.clip(np.arange(BINS) - harmonics * pitches, -6, 6) * 2 + 12)
        cells = (phases + 25 * harmonics + 25 * (HARMONICS + 1) * np.minimum(pitches // 2, 8))[near].astype(np.int64)
        means = np.bincount(cells, self._salience[near]) / np.maximum(np.bincount(cells), 1)
        self._salience[near] -= means[cells]
        self._resample()


def _true_fundamental(orders: Floats, best: int) -> int:
    """The place in `orders` of the fundamental, given that of a comb which may hold only some of its harmonics.

    Blades or gear teeth can make every second or sixth harmonic far louder than the rest. Each harmonic is taken to be
    present or absent with even odds, and the fraction of `best` with the highest likelihood wins.
    """
    fractions = np.unique([above / below for above in (1, 2, 3) for below in range(1, 13)])
    places = best + np.rint(np.log(fractions) / _STEP).astype(np.int64)
    places = places[(places == best) | ((places > np.log(1.25) / _STEP) & (places < len(_AXIS)))]
    lines = places[:, None] + _MULTIPLES
    # The shoulder of a wide line is not another line.
    spacing = np.maximum(0.5 / np.arange(1, HARMONICS + 1) / _STEP, 1).astype(np.int64)
    near = [orders[np.clip(lines[:, [i]] + np.arange(-n, n + 1), 0, len(orders) - 1)] for i, n in enumerate(spacing)]
    found = maximum_filter1d(orders, 3)[lines]
    found = np.where(found > 0.7 * np.stack([each.max(axis=1) for each in near], axis=1), found, 0)
    # Among strong lines, chance alone gives larger peaks.
    found = np.clip(found / max(1.0, found.max() / 15), 0, 8)
    odds = np.log(0.5 + 0.5 * np.exp(found**2 / 2) / 5)
    return int(places[np.argmax(np.cumsum(odds, axis=1).max(axis=1) + 2 * (places == best))])


def _is_steady(speeds: Floats) -> bool:
    return bool(speeds.std() <= _STEADY * speeds.mean())


def search_maps(
    frames: Frames, ratios: Mapping[str, float], lag: float | None
) -> tuple[dict[str, FrequencyMap], float]:
    """The maps of the motors whose lines are heard or whose `ratios` are given, strongest first, and the lag.

    The `lag` passed in is that of the loudness, or None if the log does not explain the loudness.
    """
    trusted, settled, search = lag is not None, False, _Search(frames)
    lags = list(_LAGS) if lag is None else [lag, *(other for other in _LAGS if abs(other - lag) > 0.015)]

    def scan(motor: int) -> _Comb:
        name = frames.names[motor]
        return search.given(motor, ratios[name], lags) if name in ratios else search.scan(motor, lags)

    found: dict[str, _Comb] = {}
    waiting = {motor: scan(motor) for motor in range(len(frames.names))}
    outdated: set[int] = set()
    while waiting:
        motor = max(waiting, key=lambda index: waiting[index].score)
        name = frames.names[motor]
        if motor in outdated:
            outdated.remove(motor)
            waiting[motor] = scan(motor)
            continue
        comb = waiting.pop(motor)
        if comb.score > _LEAST_SCORE if name in ratios else search.is_real(motor, comb, trusted or bool(found)):
            comb = found[name] = search.refine(motor, comb, free_map=name not in ratios, free_lag=not settled)
            if outdated := set(waiting):
                search.erase(motor, comb)
            if comb.score > _SURE_SCORE and not settled:
                settled, lags = True, [comb.lag]
    if found and not settled:
        # The higher a line, the further a wrong lag moves it.
        heights = [search.height(frames.names.index(name), comb) for name, comb in found.items()]
        lags = [round(float(np.average([comb.lag for comb in found.values()], weights=np.square(heights))), 3)]
    maps = {name: comb.map for name, comb in found.items()}
    return maps | {name: FrequencyMap.from_ratio(ratio) for name, ratio in ratios.items()}, lags[0]
