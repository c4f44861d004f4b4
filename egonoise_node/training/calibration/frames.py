"""Recordings of a robot as one run of spectra, with the speeds that go with them."""

from collections.abc import Sequence

import numpy as np
import soxr

from egonoise_node import stft
from egonoise_node.motors import MotorTracker, motor_names, throttle_names
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_motor_count
from selfnoise_common.samples import Scene

LEAST_DURATION = 1.0  # s
MAX_DURATION = 1800.0  # s
_PADDED = stft.FRAME // stft.HOP - 1  # frames that reach back before the first sample
_PIECE = 512 * stft.HOP  # samples analysed at once, to bound the memory
_DYNAMIC_RANGE = 1e-8
_LARGEST_SAMPLE = 1e10  # beyond even 32-bit integers taken as floats


class Frames:
    """The frames of `scenes` that hold sound, in order.

    `power` (T, BINS) has a mean of one, and `scale` restores its level. Frame t ends at `ends[t]` on the clock of
    scene `sources[t]`.
    """

    def __init__(self, scenes: Sequence[Scene]) -> None:
        duration = sum(len(scene.sound.samples) / scene.sound.rate for scene in scenes)
        if duration > MAX_DURATION:
            raise RecordingError(
                f"the sound lasts {duration:.0f} s, and calibration takes {MAX_DURATION:.0f} s at most"
            )
        logs = [scene.motors for scene in scenes if scene.motors is not None]
        self.names = tuple(dict.fromkeys(name for log in logs for name in motor_names(log)))
        self.throttles = frozenset(name for log in logs for name in throttle_names(log))
        check_motor_count(len(self.names), "the motor data")
        for log in logs:
            if mixed := sorted(self.throttles & set(log.names) - throttle_names(log)):
                raise RecordingError(f"{mixed[0]!r} is a command in one recording and a measured speed in another")

        parts = [_analyse(scene) for scene in scenes]
        self.sources = np.repeat(np.arange(len(scenes)), [len(ends) for _, ends in parts])
        self.duration = len(self.sources) * stft.HOP / stft.RATE
        if self.duration < LEAST_DURATION:
            cause = "is too short" if duration < LEAST_DURATION + 0.1 else "is silent"
            raise RecordingError(f"the recording {cause}: calibration needs {LEAST_DURATION:g} s or more of sound")
        self.power, self.ends = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        self.scale = float(self.power.mean(dtype=np.float64))
        self.power /= self.scale
        self.power += _DYNAMIC_RANGE
        self._trackers = [MotorTracker(self.names, self.throttles) for _ in scenes]
        for tracker, scene in zip(self._trackers, scenes, strict=True):
            if scene.motors is not None:
                tracker.add(scene.motors)

    def motion(self, lag: float, chosen: slice = slice(None), causal: bool = False) -> Floats:
        """(T, M, 3) from `MotorTracker.motion`, for sound that trails the log by `lag`; `causal` as when running."""
        ends, sources = self.ends[chosen], self.sources[chosen]
        parts = []
        for source, tracker in enumerate(self._trackers):
            own = ends[sources == source]
            parts.append(tracker.motion(own - stft.CENTRE_LAG - lag, own if causal else own + np.inf))
        return np.concatenate(parts)


def thin(count: int, most: int) -> slice:
    """At most `most` of `count` frames, evenly spread. Neighbours overlap so much that every second one is enough."""
    return slice(None, None, max(-(-count // most), 2))


def _analyse(scene: Scene) -> tuple[Floats, Floats]:
    sound = scene.sound
    valid = np.abs(sound.samples) < _LARGEST_SAMPLE
    samples = np.where(valid, sound.samples, 0).astype(np.float32)
    constant = not len(samples) or samples.min() == samples.max()
    if sound.rate != stft.RATE:
        samples = soxr.resample(samples, sound.rate, stft.RATE)
    if constant or len(samples) < stft.FRAME:
        return np.zeros((0, stft.BINS), np.float32), np.zeros(0)
    starts, overlap = range(0, len(samples) - stft.FRAME + 1, _PIECE), _PADDED * stft.HOP
    power = np.concatenate([stft.power(stft.analyse(samples[n : n + _PIECE + overlap]))[_PADDED:] for n in starts])
    ends = sound.time + stft.frame_ends(len(power) + _PADDED)[_PADDED:]
    # A muted or lost stretch says nothing about the robot.
    level = power[:, 2:].mean(axis=1)
    audible = level > max(1e-6 * float(np.median(level)), 1e-20)
    gaps = sound.time + np.flatnonzero(~valid) / sound.rate
    audible &= np.searchsorted(gaps, ends) == np.searchsorted(gaps, ends - stft.FRAME / stft.RATE)
    return power[audible], ends[audible]
