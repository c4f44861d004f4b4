"""Mixtures whose noise estimates come from the real noise model, with the faults that it really has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft

from egonoise_node import stft
from egonoise_node.features import CELLS, pool
from egonoise_node.noise_model import NoiseEstimator, RobotSound
from egonoise_node.simulation import random_colour
from egonoise_node.training.examples import FRAMES, Example, draw_snr, tolerance
from egonoise_node.training.voices import Voices
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.samples import MotorSamples, Scene

_LOG_MARGIN = 1.0  # s of motor data kept before an excerpt


@dataclass(frozen=True)
class KnownRobot:
    """Recordings of a robot's noise, and what the suppressor would be told about it."""

    scenes: Sequence[Scene]
    sound: RobotSound | None
    ratios: Mapping[str, float] = field(default_factory=dict)


def estimate_noise(estimator: NoiseEstimator, spectra: Spectra, start: float = 0.0) -> Floats:
    """Run the noise model over spectra (T, BINS), cancelling its lines in them. Returns its estimates (T, 3, CELLS)."""
    powers = stft.power(spectra)
    cells = np.empty((len(powers), 3, CELLS), np.float32)
    for t, end in enumerate((start + stft.frame_ends(len(powers))).tolist()):
        rows = estimator.step(end, powers[t])
        estimator.cancel(spectra[t])
        for row in range(3):
            pool(rows[row], cells[t, row])
    return cells


def _excerpt(scene: Scene, rng: Generator, pace: float) -> tuple[Floats, MotorSamples | None]:
    """Up to `FRAMES` of a scene at `stft.RATE`, as if the robot had moved `pace` times as fast."""
    sound, log = scene.sound, scene.motors
    length = int((FRAMES + 1) * stft.HOP / stft.RATE * sound.rate * pace)
    first = int(np.clip(rng.integers(-length // 2, len(sound.samples)), 0, max(len(sound.samples) - length, 0)))
    samples = np.nan_to_num(sound.samples[first : first + length], posinf=0, neginf=0)
    samples = soxr.resample(samples, sound.rate * pace, stft.RATE, "MQ")[: FRAMES * stft.HOP]
    if log is None:
        return samples, None
    times = (log.times - sound.time - first / sound.rate) / pace
    kept = (times > -_LOG_MARGIN) & (times <= len(samples) / stft.RATE)
    scales = [1 if unit == "rad" else pace for unit in log.units]
    return samples, replace(log, times=times[kept], values=log.values[kept] * scales)


def draw_example(robot: KnownRobot, voices: Voices, rng: Generator, variation: float) -> Example:
    """`variation` scales the changes of speed and colour that make the noise differ from what was calibrated."""
    lengths = np.array([len(scene.sound.samples) / scene.sound.rate for scene in robot.scenes])
    scene = robot.scenes[rng.choice(len(lengths), p=lengths / lengths.sum())]
    noise, log = _excerpt(scene, rng, float(np.exp(0.06 * variation * rng.triangular(-2, 0, 2))))
    length = FRAMES * stft.HOP
    # A short recording repeats, and its log then runs out, as logs do.
    noise = np.resize(noise, length)
    colour = np.interp(
        np.linspace(0, stft.BINS - 1, length // 2 + 1), range(stft.BINS), random_colour(rng, 3 * variation)
    )
    noise = fft.irfft(fft.rfft(noise) * colour.astype(np.float32))
    level, noise_power = float(noise.std()) + 1e-9, 10 ** (-draw_snr(rng) / 10)
    speech = voices.draw(rng, length) * (rng.random() > 0.02)
    spectra = stft.analyse(np.concatenate([np.zeros(stft.HOP), speech + noise * (noise_power**0.5 / level)]))

    # The microphone hears the noise at about its calibrated level, unless it is the robot that has gone quiet.
    gain = level**2 / max(noise_power, rng.choice([0, 0.1])) * 10 ** (rng.normal(0, rng.choice([1, 1, 10])) / 10)
    estimator = NoiseEstimator(robot.sound, dict(robot.ratios))
    if log is not None and rng.random() > 0.1:
        estimator.add_motors(log)
    spectra *= np.float32(gain**0.5)
    noises = estimate_noise(estimator, spectra[1:]) / np.float32(gain)
    return Example(spectra / np.float32(gain**0.5), noises, speech, tolerance(noise_power, speech))
