"""Speech for training: a few recordings, varied into many speakers, microphones and rooms."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from egonoise_node import stft
from egonoise_node.simulation import log_uniform
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_sound

MAX_SECONDS = 3 * 3600  # of a folder's sound that is read
_SUFFIXES = (".flac", ".wav", ".ogg", ".mp3")
_LONGEST_FILE = 600  # s; the rest of a file is left, so that one speaker cannot crowd out the others


def read_sounds(folder: Path) -> list[Floats]:
    """The first channel of each sound file in or under a folder, at `stft.RATE` and with a peak of 1."""
    if not folder.is_dir():
        raise RecordingError(f"{folder} is not a folder")
    sounds, length = [], 0
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() not in _SUFFIXES or not path.is_file() or length > MAX_SECONDS * stft.RATE:
            continue
        try:
            with soundfile.SoundFile(path) as file:
                check_sound(file.samplerate, file.channels, str(path))
                samples = file.read(_LONGEST_FILE * file.samplerate, "float32", always_2d=True)[:, 0]
        except soundfile.LibsndfileError as error:
            raise RecordingError(f"cannot read {path}: {error.error_string}") from error
        samples = soxr.resample(np.nan_to_num(samples, posinf=0, neginf=0), file.samplerate, stft.RATE)
        if len(samples) >= stft.FRAME and samples.std() > 0:
            sounds.append(samples / np.abs(samples).max())
            length += len(samples)
    if not sounds:
        raise RecordingError(f"{folder} holds no {', '.join(_SUFFIXES)} file with sound in it")
    return sounds


def _simulated_room(rng: Generator) -> Floats:
    """A direct sound and an exponential tail, whose high frequencies die sooner."""
    decay = log_uniform(rng, 0.15, 1.0) * stft.RATE
    index = np.arange(int(0.7 * decay))
    bright = rng.standard_normal(len(index)) * (rng.random(len(index)) < 0.02 + (index / 600) ** 2)
    dull = signal.lfilter([0.5], [1, -0.8], bright)
    tail = dull * 10 ** (-3 * index / decay) + bright * 10 ** (-5 * index / decay)
    tail *= 10 ** (rng.uniform(-12, 6) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return np.asarray(tail, np.float32)


def _recolour(rng: Generator, speech: Floats) -> Floats:
    corner = log_uniform(rng, 60, 600) * 2 * np.pi / stft.RATE
    shelf = [1, -np.exp(-corner * log_uniform(rng, 0.2, 2.5)), 0, 1, -np.exp(-corner), 0]
    ripple = [1, *rng.uniform(-0.35, 0.35, 2), 1, *rng.uniform(-0.35, 0.35, 2)]
    return np.asarray(signal.sosfilt(np.array([shelf, ripple], np.float32), speech))


@dataclass(frozen=True)
class Voices:
    """Utterances and room responses, at `stft.RATE`."""

    utterances: Sequence[Floats]
    rooms: Sequence[Floats] = ()

    def draw(self, rng: Generator, length: int) -> Floats:
        """Speech (length,) of unit power."""
        # Playing faster or slower moves pitch and formants together, which makes a new speaker.
        speed = float(np.exp(rng.triangular(-0.25, 0, 0.3)))
        needed, pieces = int(length * speed) + 64, []
        while needed > 0:
            utterance = self.utterances[int(rng.integers(len(self.utterances)))]
            start = rng.integers(max(len(utterance) - needed // 2, 1))
            piece = utterance[start : start + needed]
            if rng.random() < 0.12:
                cut = rng.integers(len(piece)) * rng.integers(2)
                piece = np.insert(piece, cut, np.zeros(int(rng.uniform(0.05, 0.5) * length), np.float32))
            pieces.append(piece * np.float32(rng.lognormal(0, 0.25) / (utterance[::7].std() + 1e-9)))
            needed -= len(piece)
        speech = soxr.resample(np.concatenate(pieces), stft.RATE * speed, stft.RATE, "MQ")[:length]
        if rng.random() < 0.7:
            speech = _recolour(rng, speech)
        if rng.random() < 0.28:
            real = self.rooms and rng.random() < 0.2
            room = self.rooms[int(rng.integers(len(self.rooms)))] if real else _simulated_room(rng)
            speech = signal.fftconvolve(speech, room)[:length]
        return np.asarray(speech * (rng.choice([-1, 1]) / (speech.std() + 1e-9)), np.float32)
