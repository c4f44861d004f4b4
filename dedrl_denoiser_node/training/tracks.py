"""Recordings cut into frames, with their rotations integrated beforehand.

A small correction c(t) to the rate turns the attitude R(t) of Eq. 3 into exp(∫ R c dt) · R(t). So the error of the
increment from frame i to frame j, which the loss of Eq. 2 is made of, is

    log(Eⱼ Eᵢᵀ) + Σₖ (∫ R dt)ₖ cₖ,    E = R R_trueᵀ

to first order in c. The logarithm and the integrals are computed once, at the IMU's own rate and with its own time
steps. A training step then costs one running sum over frames, however long the spans are.
"""

from dataclasses import dataclass

import numpy as np

from dedrl_denoiser_node.network import FRAME_PERIOD, ROUNDING
from dedrl_denoiser_node.training.stretches import Truth, integrate, logarithm, rows_of, seconds, unbroken_stretches
from selfnoise_common.arrays import Booleans, Floats, Integers
from selfnoise_common.samples import ImuSamples, Poses

SPANS = (10, 40, 160, 640)  # frames. A bias that ruins a flight hardly shows over a fraction of a second
STRIDE = 5  # frames between the starts of increments
VALIDATION_SHARE = 0.15
_LONGEST_TRACK = 240.0  # s
_SHORTEST_TRACK = 2.0  # s


@dataclass(frozen=True)
class Track:
    """An unbroken piece of one recording. Frame k ends within sample `ends[k]`, which is the first that it corrects."""

    run: int  # which recording
    imu: ImuSamples
    ends: Integers  # (K,)
    truth: Floats  # (K, 3, 3), at the samples `ends`
    training: Booleans  # (K,) the truth is known, and may be trained on
    validation: Booleans  # (K,) the truth is known, and held out

    def frames(self) -> Floats:
        """(K, 8): each frame's mean rate and acceleration, then each sensor's standard deviation within it."""
        times = seconds(self.imu.stamps, self.imu.stamps[0])
        edges = np.arange(len(self.ends) + 1) * FRAME_PERIOD

        def pool(values: Floats) -> Floats:
            sums = np.cumsum(values * np.diff(times, prepend=0))
            pooled: Floats = np.diff(np.interp(edges, times, sums) / FRAME_PERIOD)
            return pooled

        sensors = self.imu.rates, self.imu.accelerations
        means = [np.stack([pool(axis) for axis in sensor.T], axis=1) for sensor in sensors]
        variances = [pool((x**2).sum(axis=1)) - (mean**2).sum(axis=1) for x, mean in zip(sensors, means, strict=True)]
        return np.column_stack([*means, *np.sqrt(np.maximum(variances, 0))])


class Increments:
    """A track's rotation under given rates (N, 3), ready to be compared with the truth over any span."""

    def __init__(self, track: Track, rates: Floats) -> None:
        self._track = track
        self._attitudes = integrate(track.imu.stamps, rates)
        self._misfit = self._attitudes[track.ends] @ track.truth.transpose(0, 2, 1)

    def errors(self, span: int, known: Booleans) -> tuple[Integers, Floats]:
        """The frames i where the truth is `known` at both i and i + span, and those increments' errors in rad."""
        starts = np.flatnonzero(known[span:] & known[:-span])
        return starts, logarithm(self._misfit[starts + span] @ self._misfit[starts].transpose(0, 2, 1))

    def levers(self, inputs: Floats | None = None) -> Floats:
        """(K, 3, 3): ∫ R dt up to each frame's end. With `inputs` (N,), ∫ R · input dt."""
        values = self._attitudes if inputs is None else self._attitudes * inputs[:, None, None]
        areas = (values[1:] + values[:-1]) * (np.diff(self._track.imu.stamps) * 0.5e-9)[:, None, None]
        levers: Floats = np.cumsum(areas, axis=0)[self._track.ends - 1]
        return levers


def make_tracks(runs: list[tuple[ImuSamples, Poses | None]]) -> list[Track]:
    """Cut up runs whose stamps rise and whose truth is aligned. The last part of each one's truth is held out."""
    tracks = []
    for run, (imu, poses) in enumerate(runs):
        truth = Truth(poses) if poses else None
        labelled = imu.stamps[truth.known(imu.stamps)] if truth else imu.stamps[:0]
        boundary = labelled[int(len(labelled) * (1 - VALIDATION_SHARE))] if len(labelled) else 0
        for piece in _pieces(imu):
            times = seconds(piece.stamps, piece.stamps[0])
            edges = np.arange(1, int(times[-1] / FRAME_PERIOD) + 1) * FRAME_PERIOD
            ends = np.searchsorted(times, edges - ROUNDING)
            stamps = piece.stamps[ends]
            known = truth.known(stamps) if truth else np.zeros(len(ends), bool)
            attitudes = truth.attitudes(stamps).as_matrix() if truth else np.tile(np.eye(3), (len(ends), 1, 1))
            tracks.append(Track(run, piece, ends, attitudes, known & (stamps < boundary), known & (stamps >= boundary)))
    return tracks


def _pieces(imu: ImuSamples) -> list[ImuSamples]:
    pieces = []
    for stretch in unbroken_stretches(imu):
        duration = (stretch.stamps[-1] - stretch.stamps[0]) * 1e-9
        if duration >= _SHORTEST_TRACK:
            parts = np.array_split(np.arange(len(stretch.stamps)), int(np.ceil(duration / _LONGEST_TRACK)))
            pieces += [rows_of(stretch, slice(rows[0], rows[-1] + 1)) for rows in parts]
    return pieces
