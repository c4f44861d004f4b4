"""Schmidt and Kellermann's "Informed ego-noise suppression using motor data-driven dictionaries", as published.

Eq. 1, 2 and 5–7 are in `paper_atoms`, Eq. 3, 4 and 8 in `nmf`, and the two stages with Eq. 9 are here. The method
fits a speech dictionary to the whole mixture, so it cannot stream.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import signal

from egonoise_node import nmf
from egonoise_node.motors import FrequencyMap, name_some, throttle_names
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
_LEAST_LINE_POWER = 0.1  # of the loudest motor's
_LARGEST_SAMPLE = 1e5  # beyond even 16-bit integers stored as floats
_log = logging.getLogger(__name__)


def train(
    scenes: Sequence[Scene],
    ratios: Mapping[str, float],
    settings: PaperSettings = DEFAULT_SETTINGS,
    use_motors: bool = True,
) -> PaperModel:
    """Section 2.3.1, on noise alone. Motors with no ratio get a fitted map, if their lines are loud enough."""
    check_length(sum(len(scene.sound.samples) / scene.sound.rate for scene in scenes))
    scenes = [_cleaned(scene) for scene in scenes]
    if not any(scene.sound.samples.any() for scene in scenes):
        raise RecordingError("the sound is silent, so there is no noise to learn")
    maps: dict[str, FrequencyMap] = {}
    lag = 0.0
    if use_motors:
        from egonoise_node.training.calibration import fit_frequency_maps

        maps, lag = fit_frequency_maps(list(scenes), dict(ratios))
        maps = _strongest(scenes, maps, lag) | _maps_of(ratios)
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
    commanded = {name for scene in scenes if scene.motors for name in throttle_names(scene.motors)}
    throttles = tuple(name for name in maps if name in commanded)
    if not settings.residual_atoms:
        return PaperModel(np.zeros((0, bins), np.float32), dict(maps), lag, settings, throttles)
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
    return PaperModel(dictionary, dict(maps), lag, settings, throttles)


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
    spectra = analyse(_cleaned(scene).sound)
    residual = model.residual_dictionary[:, : spectra.shape[1]]
    bins = residual.shape[1]
    # A map fitted to commands says nothing of measured speeds, nor the other way round.
    commanded = throttle_names(scene.motors) if scene.motors else frozenset()
    throttles = set(model.throttles) - set(ratios)
    each = {
        name: fundamental_bins(scene, {name: frequency}, model.lag, len(spectra), settings.smooth_speeds)
        for name, frequency in maps.items()
        if (name in commanded) == (name in throttles)
    }
    if absent := [name for name in maps if name not in each or np.isnan(each[name]).all()]:
        message = f"the recording has no usable motor data for {name_some(absent)} during its sound"
        if len(absent) == len(maps) and not len(residual):
            raise RecordingError(message)
        _log.warning(message)
    lines = np.hstack([np.zeros((len(spectra), 0)), *each.values()])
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


def _cleaned(scene: Scene) -> Scene:
    usable = np.abs(scene.sound.samples) <= _LARGEST_SAMPLE
    if not usable.all():
        _log.warning("the audio has samples that are not finite or absurdly large, which count as silence")
    return replace(scene, sound=replace(scene.sound, samples=np.where(usable, scene.sound.samples, 0)))


def _strongest(scenes: Sequence[Scene], maps: Mapping[str, FrequencyMap], lag: float) -> dict[str, FrequencyMap]:
    """Leave out motors with faint lines, whose atoms would take more speech than noise. The paper uses one of six."""
    excess = dict.fromkeys(maps, 0.0)  # the power on a motor's lines, less that halfway between them
    for scene in scenes:
        power = np.abs(analyse(scene.sound)[:, :BINS]) ** 2
        for name, frequency in maps.items():
            lines = fundamental_bins(scene, {name: frequency}, lag, len(power), smooth=True)
            frames, readings = np.nonzero(lines > 0)
            for order in range(1, DEFAULT_SETTINGS.harmonics + 1):
                places = np.outer(lines[frames, readings], [order, order + 0.5]).clip(max=power.shape[1] - 1)
                on, between = power[frames[:, None], np.rint(places).astype(int)].sum(axis=0)
                excess[name] += (on - between) / max(lines.shape[1], 1)
    loudest = max(excess.values(), default=0.0)
    return {name: maps[name] for name in maps if excess[name] >= min(_LEAST_LINE_POWER * loudest, loudest)}


def _maps_of(ratios: Mapping[str, float]) -> dict[str, FrequencyMap]:
    return {name: FrequencyMap.from_ratio(ratio) for name, ratio in ratios.items()}


def _frame_size(sound: Sound) -> int:
    """Frames last 64 ms at any rate, so a bin is 15.6 Hz wide and a model suits them all."""
    return 2 * round(FRAME_SECONDS * sound.rate / 2)


def analyse(sound: Sound) -> Spectra:
    """(T, bins up to half the rate): Hamming windows that overlap by half, the first centred on the first sample."""
    size = _frame_size(sound)
    samples = np.pad(sound.samples, (0, max(size - len(sound.samples), 0)))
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
    if scene.motors is None:
        return np.zeros((frames, 0))
    seconds = _frame_size(scene.sound) / scene.sound.rate
    centres = scene.sound.time - lag + np.arange(frames) * seconds / 2
    return fundamentals(scene.motors, maps, centres, smooth) * seconds
