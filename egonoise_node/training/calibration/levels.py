"""Fitting the spectra and line levels of `RobotSound` by multiplicative Itakura-Saito updates.

This is the paper's factorisation (Eq. 3) with the roles changed: the activations are known, being curves of the
speeds, and the atoms are learned. Each update is a ratio of two sums that count bins: `pull`, a part's share of the
model weighted by Y / Ŷ, and `push`, that share alone. Adding the same count to both is a prior.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from egonoise_node.noise_model import lines
from egonoise_node.noise_model.robot import CURVES, HARMONICS, Motor, speed_curves
from egonoise_node.stft import BINS
from egonoise_node.training.calibration.tracks import Tracks
from selfnoise_common.arrays import Booleans, Floats, Integers

_SMOOTHING = 4.0  # bins; a motor's own spectrum is smooth, and the shared response holds the detail
_LIKE_OTHERS = 0.3  # weight of the prior that a motor sounds like the rest
_FLAT_RESPONSE = 30.0  # weight of the prior that the response is one
_OUTLIER = 12.0  # Y / Ŷ beyond which a bin holds a click or a voice, and counts no more
_CLEAR = 0.85  # over four standard deviations of one bin's salience
_FAINTEST, _OBVIOUS = 0.1, 0.25  # of the broadband power in a line's bin
_TINY = np.float32(1e-12)


def curves_of(motors: Sequence[Motor], motion: Floats) -> Floats:
    """`speed_curves` (T, M, CURVES) for `motion` (T, M, 3)."""
    curves = np.empty((*motion.shape[:2], CURVES), np.float32)
    rests, tops = np.array([m.rest_speed for m in motors]), np.array([m.top_speed for m in motors])
    speed_curves(motion, rests, tops, curves)
    return curves


def _step(pull: Floats, push: Floats) -> Floats:
    # A power above one takes longer steps, which the overlapping curves need.
    return np.clip(((pull + 1e-3) / (push + 1e-3)) ** 1.3, 0.2, 5).astype(np.float32)


def _smooth(spectra: Floats, width: float = _SMOOTHING) -> Floats:
    smooth: Floats = gaussian_filter1d(spectra, width, axis=-1, mode="nearest")
    return smooth


class LevelFit:
    """The model of `power` (T, BINS), given the `curves` (T, M, CURVES). It refines its `tracks` as it goes."""

    def __init__(self, power: Floats, curves: Floats, tracks: Tracks) -> None:
        self.power, self.curves, self.tracks = power, curves, tracks
        count, pitches = curves.shape[1], tracks.pitches
        floor = _smooth(minimum_filter1d(np.exp(np.log(power).mean(axis=0)), 9))
        self.idle = 0.3 * floor
        self.response = np.ones(BINS, np.float32)
        activity = max(float(curves.sum(axis=(1, 2)).mean()), 0.1)
        self.spectra = np.tile(floor / activity, (count, CURVES, 1))
        self._typical = self.spectra[0].copy()
        usual = pitches.sum(axis=0) / np.maximum(np.count_nonzero(pitches, axis=0), 1)
        places = np.minimum(usual[:, None] * np.arange(1, HARMONICS + 1), BINS - 1).astype(np.int64)
        # Lines start faint: those that are real grow fast, and the rest should not stand in for broadband noise.
        start = floor[places] * np.minimum(usual[:, None] / 8, 1) / 12
        self.levels = np.repeat(start[:, None].astype(np.float32), CURVES, axis=1)

    def line_levels(self) -> Floats:
        """(T, M, HARMONICS), before the response."""
        return np.ascontiguousarray((self.curves.transpose(1, 0, 2) @ self.levels).transpose(1, 0, 2))

    def driven(self, levels: Floats) -> Floats:
        """The motors' power (T, BINS), before the response."""
        spectra = np.empty_like(self.power)
        lines.draw(lines.SHAPES, self.tracks.pitches, self.tracks.widths, levels, spectra)
        spectra += self.curves.reshape(len(spectra), -1) @ self.spectra.reshape(-1, BINS)
        return spectra

    def iterate(self, count: int, alike: bool = False) -> None:
        """Update everything `count` times. While motors are `alike`, they share one spectrum and keep their tracks."""
        for _ in range(count):
            levels = self.line_levels()
            driven = self.driven(levels)
            fields = np.empty((2, *driven.shape), np.float32)
            np.reciprocal(driven * self.response + self.idle, out=fields[1])
            np.multiply(np.minimum(self.power * fields[1], _OUTLIER), fields[1], out=fields[0])
            self.idle = np.maximum(self.idle * _step(*(self.idle * fields.sum(axis=1))), _TINY)
            fields *= self.response
            self._update_spectra(fields, alike)
            if not alike:
                pull, push = np.einsum("ctf,tf->cf", fields, driven)
                detail = _step(pull + _FLAT_RESPONSE, push + _FLAT_RESPONSE * self.response)
                self.response *= detail / _step(_smooth(pull), _smooth(push))
            fields[0] -= fields[1]
            self._update_lines(fields, levels, alike)

    def _update_spectra(self, fields: Floats, alike: bool) -> None:
        weights = self.curves.reshape(len(self.curves), -1).T
        pull, push = _smooth((weights @ fields).reshape(2, *self.spectra.shape) * self.spectra)
        if alike:
            self._typical = np.maximum(self._typical * _step(pull.sum(axis=0), push.sum(axis=0)), _TINY)
            self.spectra[:] = self._typical
        else:
            # The prior keeps a motor that has barely moved from taking on noise that it would multiply at speed.
            excess = self.spectra.sum(axis=1, keepdims=True) / self._typical.sum(axis=0)
            shares = _LIKE_OTHERS * self._typical / self._typical.sum(axis=0)
            prior = _LIKE_OTHERS * excess * self.spectra / self.spectra.sum(axis=1, keepdims=True)
            self.spectra = np.maximum(self.spectra * _step(pull + shares, push + prior), _TINY)

    def _update_lines(self, fields: Floats, levels: Floats, alike: bool) -> None:
        sums, moves = np.empty((2, *levels.shape), np.float32), np.empty((2, 2, *levels.shape[:2]))
        lines.collect(lines.SHAPES, self.tracks.pitches, self.tracks.widths, levels, fields, sums, moves)
        if not alike:
            self.tracks.correct(moves)
        sums[0] = np.maximum(sums[0] + sums[1], 0)
        sums /= levels + _TINY
        pull, push = self.curves.transpose(1, 2, 0) @ sums.transpose(0, 2, 1, 3) * self.levels
        # A harmonic follows the speed as its motor's others do, unless many frames say otherwise.
        by_curve = (
            _step(pull.sum(axis=2), push.sum(axis=2)) / _step(pull.sum(axis=(1, 2)), push.sum(axis=(1, 2)))[:, None]
        )
        shared = by_curve[:, :, None] * _step(pull.sum(axis=1), push.sum(axis=1))[:, None]
        own = push / (push + (1e9 if alike else 300))
        self.levels = np.where(
            self.levels > 0, np.maximum(self.levels * shared ** (1 - own) * _step(pull, push) ** own, _TINY), 0
        )

    def _lines(self) -> tuple[Integers, Floats]:
        """The bin (T, M, HARMONICS) of each line, and its power; that is zero outside the spectrum."""
        pitches = self.tracks.pitches[:, :, None]
        places = np.minimum(pitches * np.arange(1, HARMONICS + 1) + 0.5, BINS - 1).astype(np.int64)
        return places, self.line_levels() * self.response[places] * ((places < BINS - 1) & (pitches > lines.LOWEST))

    def heard(self) -> Booleans:
        """(M, HARMONICS): whether each line rises above the broadband noise, or if faint is often a peak of its own."""
        places, powers = self._lines()
        widths = self.tracks.widths[:, :, None] * np.arange(1, HARMONICS + 1)
        # Lines so wide that they merge are broadband noise by another name.
        apart = (powers > 0) & (self.tracks.pitches[:, :, None] > 1 + 3 * widths)
        frames = np.arange(len(places))[:, None, None]
        background = (self.driven(0 * powers) * self.response + self.idle)[frames, places]
        heights = np.sum(powers / np.hypot(1.5, 2.5 * widths), axis=0, where=apart)
        heights /= np.sum(background, axis=0, where=apart) + _TINY
        peaks = np.sum(self.tracks.salience[frames, places], axis=0, where=apart) / np.sqrt(apart.sum(axis=0) + 1)
        return np.asarray((apart.sum(axis=0) >= 8) & (heights > np.where(peaks > _CLEAR, _FAINTEST, _OBVIOUS)))

    def drop_unheard(self) -> None:
        """Remove the lines well above the last that is heard. The broadband spectrum describes that part better."""
        last = (self.heard() * np.arange(1, HARMONICS + 1)).max(axis=1, keepdims=True)
        self.levels *= ((np.arange(HARMONICS) < 1.15 * last + 2) & (last > 0))[:, None]

    def shares(self) -> Floats:
        """Each motor's share (M,) of the noise power."""
        broadband = (self.curves.mean(axis=0) * (self.spectra @ self.response)).sum(axis=1)
        totals: Floats = broadband + self._lines()[1].mean(axis=0).sum(axis=1)
        return np.asarray(totals / (totals.sum() + self.idle.sum()))
