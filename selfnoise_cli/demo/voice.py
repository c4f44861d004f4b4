"""A synthetic voice: a glottal source and noise through moving formants. It babbles, and says no words."""

import numpy as np
from scipy import signal

from selfnoise_common.arrays import Floats

_CONTROL = 200  # Hz
# The first three formants of some vowels, in Hz.
_VOWELS = np.array(
    [(730, 1090, 2440), (530, 1840, 2480), (300, 2200, 2950), (570, 840, 2410), (330, 900, 2240), (660, 1720, 2410)]
)
_HIGH_FORMANTS = (3400, 4400)
_BANDWIDTHS = (80, 110, 160, 220, 300)  # Hz


def _gestures(points: int, random: np.random.Generator) -> Floats:
    """(points, 6): three formants, pitch, and the loudness of voice and of hiss, in phrases of a few syllables."""
    keys: list[tuple[float, ...]] = []
    time = 0.8
    while time < points / _CONTROL - 2:
        pitch = random.uniform(135, 160)
        for _ in range(random.integers(4, 8)):
            vowel, glide = _VOWELS[random.integers(len(_VOWELS), size=2)]
            onset = (280, random.uniform(900, 1900), 2500)
            length, stress, hiss = random.uniform(0.11, 0.22), random.uniform(0.5, 1), random.random() < 0.35
            peak = pitch * (0.9 + 0.25 * stress)
            keys += [
                (time, *onset, pitch, 0, 0),
                (time + 0.04, *onset, pitch, 0.25 * (not hiss), hiss),
                (time + 0.08, *vowel, peak, stress, 0),
                (time + 0.08 + length, *(0.7 * vowel + 0.3 * glide), 0.88 * peak, 0.6 * stress, 0),
            ]
            time, pitch = time + length + 0.11, pitch * 0.96
        keys.append((time + 0.04, *keys[-1][1:5], 0, 0))
        time += random.uniform(0.4, 0.8)
    table = np.array(keys)
    return np.stack([np.interp(np.arange(points) / _CONTROL, table[:, 0], column) for column in table.T[1:]], axis=1)


def babble(seconds: float, rate: int, seed: int = 0) -> Floats:
    """Speech-like sound of unit RMS, for at least 3 s."""
    random, step = np.random.default_rng(seed), rate // _CONTROL
    gestures = _gestures(round(seconds * _CONTROL), random)
    count = len(gestures) * step
    pitch, voicing, hiss = (np.interp(np.arange(count) / step, range(len(gestures)), x) for x in gestures.T[3:])
    phase = 2 * np.pi * np.cumsum(pitch * np.repeat(random.normal(1, 0.01, len(gestures)), step)) / rate
    pulses = sum(np.sin(order * phase) / order * (order * pitch < 0.45 * rate) for order in range(1, 70))
    voice = (pulses + random.normal(0, 0.03, count)) * voicing
    state = np.zeros((len(_BANDWIDTHS), 2))
    radii = np.exp(-np.pi * np.array(_BANDWIDTHS) / rate)
    for block, formants in zip(voice.reshape(-1, step), gestures[:, :3], strict=True):
        feedback = -2 * radii * np.cos(2 * np.pi * np.array([*formants, *_HIGH_FORMANTS]) / rate)
        resonators = np.stack([1 + feedback + radii**2, 0 * radii, 0 * radii, radii**0, feedback, radii**2], axis=1)
        block[:], state = signal.sosfilt(resonators, block, zi=state)
    friction = signal.sosfilt(signal.butter(2, 3500, "highpass", fs=rate, output="sos"), random.normal(size=count))
    sound = voice / voice.std() + 0.3 * friction * hiss
    return np.asarray(sound / sound.std())
