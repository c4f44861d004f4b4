"""Schmidt and Kellermann's "Informed ego-noise suppression using motor data-driven dictionaries", as published.

Eq. 1, 2 and 5–7 are in `paper_atoms`, Eq. 3, 4 and 8 in `nmf`, and the two stages with Eq. 9 are here. The method
fits a speech dictionary to the whole mixture, so it cannot stream.
"""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import signal

from egonoise_node import nmf
from egonoise_node.motors import FrequencyMap, name_some
from egonoise_node.paper_atoms import FRAME_SECONDS, HarmonicAtoms, fundamentals
from egonoise_node.paper_model import BINS, PaperModel, PaperSettings
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.errors import RecordingError, SettingError
from selfnoise_common.samples import Scene, Sound

__all__ = ["PaperModel", "PaperSettings", "check_length", "suppress", "train"]

MAX_SECONDS = 300.0
DEFAULT_SETTINGS = PaperSettings()
# The speech starts this far below the noise, so that the noise's atoms get the first claim on what both could explain.
_SPEECH_START = 0.01
_log = logging.getLogger(__name__)


def train(
    scenes: Sequence[Scene],
    ratios: Mapping[str, float],
    settings: PaperSettings = DEFAULT_SETTINGS,
    use_motors: bool = True,
) -> PaperModel:
    """Section 2.3.1, on noise alone. Motors with no ratio get a fitted map, if their lines can be heard."""
    check_length(sum(len(scene.sound.samples) / scene.sound.rate for scene in scenes))
    if not any(np.nan_to_num(scene.sound.samples).any() for scene in scenes):
        raise RecordingError("the sound is silent, so there is no noise to learn")
    maps: dict[str, FrequencyMap] = {}
    lag = 0.0
    if use_motors:
        from egonoise_node.training.calibration import fit_frequency_maps

        maps, lag = fit_frequency_maps(list(scenes), dict(ratios))
        maps |= _maps_of(ratios)
        if not maps:
            _log.warning("no motor log explains any line in the sound, so the model is an audio-only one")
    return learn_residual(scenes, maps, lag, settings)


def learn_residual(
    scenes: Sequence[Scene], maps: Mapping[str, FrequencyMap], lag: float, settings: PaperSettings
) -> PaperModel:
    """Learn D_R beside the harmonic atoms, so that it holds only what they do not."""
    if not maps and not settings.residual_atoms:
        raise SettingError("with no motor's harmonics, residual_atoms must be at least 1")
    powers = [np.abs(analyse(scene.sound)[:, :BINS]) ** 2 for scene in scenes]
    bins = min(power.shape[1] for power in powers)
    if not settings.residual_atoms:
        return PaperModel(np.zeros((0, bins), np.float32), dict(maps), lag, settings)
    power, _ = nmf.normalised(np.concatenate([power[:, :bins] for power in powers]))
    lines = [
        frame
        for scene, own in zip(scenes, powers, strict=True)
        for frame in fundamental_bins(scene, maps, lag, len(own), settings.smooth_speeds)
    ]
    harmonic = HarmonicAtoms(lines, bins, settings.harmonics, settings.harmonic_width)
    harmonic.start(power)
    generator = np.random.default_rng(settings.seed)
    size = settings.residual_atoms
    factors = nmf.Factorisation(
        nmf.random_activations(power, size, generator), nmf.random_atoms(power, size, generator), part=harmonic
    )
    factors.fit(power, settings.training_iterations)
    dictionary = np.maximum(factors.dictionary / factors.dictionary.sum(axis=1, keepdims=True), nmf.TINY)
    return PaperModel(dictionary, dict(maps), lag, settings)


def suppress(
    scene: Scene, model: PaperModel | None, ratios: Mapping[str, float], settings: PaperSettings = DEFAULT_SETTINGS
) -> Floats:
    """Section 2.3.2: the speech in a mixture, as float32 at its rate and length. With no model, K_R = 0."""
    check_length(len(scene.sound.samples) / scene.sound.rate)
    model = model or PaperModel(np.zeros((0, BINS), np.float32), {}, 0.0, settings)
    settings = settings.over(model.settings)
    maps = model.maps | _maps_of(ratios)
    if not maps and not len(model.residual_dictionary):
        raise SettingError("the paper's method needs a model, or the ratio of at least one motor")
    spectra = analyse(scene.sound)
    residual = model.residual_dictionary[:, : spectra.shape[1]]
    bins = residual.shape[1]
    lines = fundamental_bins(scene, maps, model.lag, len(spectra), settings.smooth_speeds)
    if not len(residual) and np.isnan(lines).all():
        raise RecordingError(f"the recording has no motor data for {name_some(list(maps))} during its sound")
    power, _ = nmf.normalised(np.abs(spectra[:, :bins]) ** 2)
    harmonic = HarmonicAtoms(lines, bins, settings.harmonics, settings.harmonic_width)
    harmonic.start(power)
    return filtered(scene.sound, spectra, speech_filter(power, harmonic, residual, settings))


def speech_filter(power: Floats, harmonic: nmf.Part, residual: Floats, settings: PaperSettings) -> Floats:
    """Fit D_S and all activations to the mixture Y, (T, F), with D_P and D_R fixed. Return W of Eq. 9."""
    generator = np.random.default_rng(settings.seed)
    fixed, size = len(residual), settings.speech_atoms
    activations = [
        nmf.random_activations(power, fixed, generator) * power.shape[1],  # D_R's atoms sum to one
        nmf.random_activations(power, size, generator) * _SPEECH_START,
    ]
    atoms = [residual, nmf.random_atoms(power, size, generator)]
    factors = nmf.Factorisation(np.hstack(activations), np.vstack(atoms), fixed, harmonic)
    factors.fit(power, settings.iterations)
    gains: Floats = factors.activations[:, fixed:] @ factors.dictionary[fixed:] / factors.model()
    return gains


def check_length(seconds: float) -> None:
    """The whole spectrogram is in memory several times over, and one speech dictionary must serve for all of it."""
    if seconds > MAX_SECONDS:
        raise RecordingError(f"the paper's method takes at most {MAX_SECONDS:g} s of sound: use --method default")


def _maps_of(ratios: Mapping[str, float]) -> dict[str, FrequencyMap]:
    return {name: FrequencyMap.from_ratio(ratio) for name, ratio in ratios.items()}


def _frame_size(sound: Sound) -> int:
    """Frames last 64 ms at any rate, so a bin is 15.6 Hz wide and a model suits them all."""
    return 2 * round(FRAME_SECONDS * sound.rate / 2)


def analyse(sound: Sound) -> Spectra:
    """(T, bins up to half the rate): Hamming windows that overlap by half, the first centred on the first sample."""
    size = _frame_size(sound)
    samples = np.nan_to_num(sound.samples, posinf=0, neginf=0)
    samples = np.pad(samples, (0, max(size - len(samples), 0)))
    return np.ascontiguousarray(signal.stft(samples, window="hamming", nperseg=size)[2].T)


def filtered(sound: Sound, spectra: Spectra, gains: Floats) -> Floats:
    """Apply W, (T, F), as a Wiener filter to the sound's `spectra`, in place, and return to samples."""
    bins = gains.shape[1]
    spectra[:, :bins] *= gains
    # The paper stops at 8 kHz. What lies above follows the octave below.
    spectra[:, bins:] *= gains[:, bins // 2 :].mean(axis=1, keepdims=True)
    samples: Floats = signal.istft(spectra.T, window="hamming", nperseg=_frame_size(sound))[1]
    return samples[: len(sound.samples)].astype(np.float32)


def fundamental_bins(scene: Scene, maps: Mapping[str, FrequencyMap], lag: float, frames: int, smooth: bool) -> Floats:
    """The motors' fundamentals in each frame, in bins."""
    logged = scene.motors.names if scene.motors else ()
    if absent := [name for name in maps if name not in logged]:
        _log.warning("the recording has no motor data for %s", name_some(absent))
    if scene.motors is None:
        return np.zeros((frames, 0))
    seconds = _frame_size(scene.sound) / scene.sound.rate
    centres = scene.sound.time - lag + np.arange(frames) * seconds / 2
    return fundamentals(scene.motors, maps, centres, smooth) * seconds
