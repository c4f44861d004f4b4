"""Mixing ego-noise with speech, and measuring how much of the speech a suppressor gives back."""

from dataclasses import dataclass, replace

import numpy as np
from pystoi import stoi
from scipy import fft, linalg

from selfnoise_common.arrays import Floats
from selfnoise_common.samples import Scene

MAX_DECIBELS = 100.0  # Ratios past this, either way, are rounding error.
_FILTER_TAPS = 512  # BSS Eval's allowance: a filter this long does not count as distortion.
_LOUDEST_SPEECH = 10.0  # dB over the noise as it was recorded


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
    speech *= noise.std() / speech.std() * 10 ** (min(snr, _LOUDEST_SPEECH) / 20)
    noise *= 10 ** (-max(snr - _LOUDEST_SPEECH, 0) / 20)
    sound = replace(scene.sound, samples=(speech + noise).astype(np.float32))
    return Mixture(speech, noise, replace(scene, sound=sound))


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
        float(stoi(speech, estimate, mixture.scene.sound.rate, extended=True)),
        level_change(speech, estimate),
    )
