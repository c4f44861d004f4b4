"""Mixing ego-noise with speech, and measuring how much of the speech a suppressor gives back."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import soxr
from pystoi import stoi
from scipy import fft, linalg

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.samples import Scene
from selfnoise_common.settings import Settings, setting

MIN_SECONDS, MAX_SECONDS = 1.0, 300.0  # of noise
MAX_DECIBELS = 100.0  # Ratios past this, either way, are rounding error.
_FILTER_TAPS = 512  # BSS Eval's allowance: a filter this long does not count as distortion.
_LOUDEST_SPEECH = 10.0  # dB over the noise as it was recorded


@dataclass(frozen=True)
class EvaluationSettings(Settings):
    snr: float = setting(-3.0, "Level of the speech over the noise; the paper's is −3", unit="dB", bounds=(-40, 60))
    mixtures: int = setting(4, "How many stretches of the speech to mix with the noise, in turn", bounds=(1, 100))


@dataclass(frozen=True)
class Mixture:
    """Speech and noise of the same length, and the scene in which a suppressor hears their sum."""

    speech: Floats
    noise: Floats
    scene: Scene


@dataclass(frozen=True)
class Scores:
    """All in dB, but for ESTOI. Higher is better, but for `level`, which is best at zero."""

    sdr: float
    sir: float
    sar: float
    si_sdr: float
    estoi: float
    level: float  # the change in the speech's level


def mix(scene: Scene, speech: Floats, snr: float) -> Mixture:
    """Add speech, repeated or cut to length, to a scene of noise at `snr` dB.

    The noise keeps its recorded level, which is the one that a model knows, up to 10 dB. Above that it is lowered,
    as that of a quieter robot, because nobody could speak so loudly.
    """
    noise = scene.sound.samples.astype(np.float64)
    speech = np.resize(speech, len(noise)).astype(np.float64)
    if not np.isfinite(noise).all():
        raise RecordingError("the noise has samples that are not finite")
    for name, samples in (("noise", noise), ("speech", speech)):
        if not np.ptp(samples):
            raise RecordingError(f"the {name} is silent for {len(noise) / scene.sound.rate:.1f} s, so it has no level")
    speech *= noise.std() / speech.std() * 10 ** (min(snr, _LOUDEST_SPEECH) / 20)
    noise *= 10 ** (-max(snr - _LOUDEST_SPEECH, 0) / 20)
    sound = replace(scene.sound, samples=(speech + noise).astype(np.float32))
    return Mixture(speech, noise, replace(scene, sound=sound))


def mixtures(scene: Scene, utterances: Sequence[Floats], rate: int, settings: EvaluationSettings) -> Iterator[Mixture]:
    """Mix the whole noise with consecutive utterances, given at `rate`, from starts spread evenly among them."""
    seconds = len(scene.sound.samples) / scene.sound.rate
    if seconds < MIN_SECONDS:
        raise RecordingError(f"an evaluation needs at least {MIN_SECONDS:g} s of noise, not {seconds:.2g} s")
    count = min(settings.mixtures, len(utterances))
    for turn in range(count):
        first = turn * len(utterances) // count
        ordered = [*utterances[first:], *utterances[:first]]
        needed = np.searchsorted(np.cumsum([len(utterance) for utterance in ordered]), seconds * rate) + 1
        yield mix(scene, soxr.resample(np.concatenate(ordered[:needed]), rate, scene.sound.rate), settings.snr)


def check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise RecordingError(f"an evaluation takes at most {MAX_SECONDS:g} s of noise")


def decibels(wanted: float, unwanted: float) -> float:
    """The ratio of two energies, held within ±`MAX_DECIBELS`."""
    limit = 10 ** (MAX_DECIBELS / 10)
    if wanted <= 0:
        return -MAX_DECIBELS
    return float(10 * np.log10(np.clip(wanted / max(unwanted, wanted / limit), 1 / limit, limit)))


def si_sdr(speech: Floats, estimate: Floats) -> float:
    """The scale-invariant signal-to-distortion ratio, in dB."""
    target = speech * (speech @ estimate) / (speech @ speech)
    return decibels(float(target @ target), float(np.sum((estimate - target) ** 2)))


def level_change(speech: Floats, estimate: Floats) -> float:
    """The gain that the speech has in the estimate, in dB."""
    return decibels(float(speech @ estimate) ** 2, float(speech @ speech) ** 2)


def estoi(speech: Floats, estimate: Floats, rate: int) -> float:
    """Extended short-time objective intelligibility, up to 1. NaN with less than the 0.4 s of speech that it needs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Not enough STFT frames")
        try:
            return float(stoi(speech, estimate, rate, extended=True))
        except RuntimeWarning:
            return np.nan


def bss_eval(speech: Floats, noise: Floats, estimate: Floats) -> tuple[float, float, float]:
    """SDR, SIR and SAR in dB, as BSS Eval's `bss_eval_sources` defines them.

    The target is the estimate's projection on delayed copies of the speech. The interference is what delayed copies
    of the noise add to that projection, and the artefacts are the rest. fast_bss_eval would do, but it imports torch
    wherever that is installed, and under numpy 2 it works only if it may swap the sources.
    """
    size = fft.next_fast_len(len(speech) + _FILTER_TAPS, real=True)
    signals = [signal.astype(np.float64) for signal in (speech, noise, estimate)]
    *sources, output = (fft.rfft(signal / (np.linalg.norm(signal) or 1), size) for signal in signals)
    delays = np.arange(_FILTER_TAPS)
    gram = np.block([[fft.irfft(a.conj() * b, size)[delays[:, None] - delays] for b in sources] for a in sources])
    products = np.concatenate([fft.irfft(source.conj() * output, size)[delays] for source in sources])
    # Sound with an empty band makes the Gram matrix singular. The speech comes first, so the first half of the
    # orthonormal coordinates spans its copies.
    triangle = linalg.cholesky(gram + 1e-11 * np.eye(len(gram)), lower=True)
    target, interference = (linalg.solve_triangular(triangle, products, lower=True).reshape(2, -1) ** 2).sum(axis=1)
    explained = target + interference
    return decibels(target, 1 - target), decibels(target, interference), decibels(explained, 1 - explained)


def score(mixture: Mixture, estimate: Floats) -> Scores:
    """Measure an estimate of the speech that is lined up with it."""
    speech = mixture.speech
    return Scores(
        *bss_eval(speech, mixture.noise, estimate),
        si_sdr(speech, estimate),
        estoi(speech, estimate, mixture.scene.sound.rate),
        level_change(speech, estimate),
    )
