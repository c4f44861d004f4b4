"""Mixtures of speech and robot noise, each with noise estimates that are right, wrong or absent."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from egonoise_node import stft
from egonoise_node.features import CELL_EDGES, CELLS, pool
from egonoise_node.simulation import FREQUENCIES, Simulation, log_uniform, random_colour, simulate, wander
from egonoise_node.training.voices import Voices
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.jit import kernel

FRAMES = 480  # in an example
_NOISE_SECONDS = 12
_FIRST_ROBOTS, _BANK_SIZE, _USES_PER_ROBOT = 40, 200, 14


@dataclass(frozen=True)
class Example:
    spectra: Spectra  # (T + 1, BINS) of the mixture, starting with the frame before
    noises: Floats  # (T, 3, CELLS), as `features.describe` takes them
    speech: Floats  # (T · HOP,) of unit power, or silent
    tolerance: float  # the error power that is too small to matter


def draw_snr(rng: Generator) -> float:
    """In dB: mostly the hard cases, but enough quiet robots to teach leaving speech alone."""
    low, high = ((-9, 3), (3, 16), (16, 45))[rng.choice(3, p=[0.56, 0.29, 0.15])]
    return float(rng.uniform(low, high))


def tolerance(noise_power: float, speech: Floats) -> float:
    """Somewhat below the error that a good filter leaves."""
    return (0.08 * noise_power / (1 + noise_power) + 2e-4) * (1 if speech.any() else 0.02)


@kernel
def _line_spectra(frequencies: Floats, powers: Floats, blur: float) -> Floats:
    """The cells (T, CELLS) of lines (T, lines) whose frequencies are uncertain by the share `blur`."""
    cells, bins = np.empty((len(powers), CELLS), np.float32), np.empty(stft.BINS, np.float32)
    for t in range(len(powers)):
        bins[:] = 0
        for line in range(powers.shape[1]):
            centre = frequencies[t, line] / stft.BIN_WIDTH
            if powers[t, line] > 0:
                sweep = (frequencies[t, line] - frequencies[max(t - 1, 0), line]) / stft.BIN_WIDTH
                width = np.sqrt(1.2 + (blur * centre) ** 2 + min(2 * sweep**2, 100))
                height = powers[t, line] * stft.FRAME / np.pi / width
                for k in range(max(int(centre - 4 * width), 0), min(int(centre + 4 * width) + 2, stft.BINS)):
                    bins[k] += height / (1 + ((k - centre) / width) ** 2) ** 2
        pool(bins, cells[t])
    return cells


def pooled(bins: Floats) -> Floats:
    """Average (…, BINS) into (…, CELLS)."""
    return np.asarray(np.add.reduceat(bins, CELL_EDGES[:-1], axis=-1) / np.diff(CELL_EDGES), np.float32)


def _housing(rng: Generator) -> Floats:
    """The amplitude response (BINS,) of a shell that lets one band through, with steep sides."""
    low = log_uniform(rng, 100, 2000)
    high = low * log_uniform(rng, 2, 12)
    passed = 1 / (1 + (low / (FREQUENCIES + 1)) ** rng.uniform(1, 5)) / (1 + (FREQUENCIES / high) ** rng.uniform(2, 10))
    return np.asarray(passed + log_uniform(rng, 0.02, 0.3), np.float32)


@dataclass(frozen=True)
class _Noise:
    """A robot's noise at unit power, and what a calibration might predict of it."""

    spectra: Spectra  # (T, BINS)
    predicted: Floats  # (T, 2, CELLS): harmonic and broadband
    average: Floats  # (CELLS,)

    @classmethod
    def of(cls, simulation: Simulation, rng: Generator) -> "_Noise":
        samples, (frames, lines) = simulation.scene.sound.samples, simulation.line_powers.shape
        spectra = stft.analyse(samples / samples.std())
        power = pooled(stft.power(spectra))
        error = log_uniform(rng, 0.001, 0.03)
        frequencies = simulation.line_frequencies * (1 + error * wander(rng, frames, rng.uniform(3, 60)))[:, None]
        powers = simulation.line_powers * rng.lognormal(0, rng.uniform(0, 0.8), lines) / samples.var()
        harmonic = _line_spectra(frequencies, powers, error + log_uniform(rng, 0.002, 0.02))
        broadband = pooled(simulation.broadband) / samples.var()
        if rng.random() < 0.15:  # the calibration found no lines, and took them for broadband noise
            broadband += harmonic.mean(0) * (harmonic.sum(1) / harmonic.sum(1).mean())[:, None]
            harmonic[:] = 0
        broadband += rng.random() * np.maximum((power - harmonic - broadband).mean(0), 0)
        late = np.clip(np.arange(frames) - rng.choice([0, 0, 0, 1, 1, 2, 4, -1]), 0, frames - 1)
        heard = power if rng.random() < 0.5 else power[: frames // 3]
        return cls(spectra, np.stack([harmonic, broadband], 1, dtype=np.float32)[late], heard.mean(0))


class SimulatedExamples:
    """Draws examples from a bank of simulated robots, which it keeps renewing."""

    def __init__(self, voices: Voices, rng: Generator) -> None:
        self._voices, self._rng = voices, rng
        self._bank: list[_Noise] = []

    def _noise(self) -> _Noise:
        rng = self._rng
        if rng.random() < max(1 / _USES_PER_ROBOT, 1 - len(self._bank) / _FIRST_ROBOTS):
            simulation = simulate("arm" if rng.random() < 0.55 else "drone", _NOISE_SECONDS, int(rng.integers(2**31)))
            self._bank = [*self._bank[1 - _BANK_SIZE :], _Noise.of(simulation, rng)]
        return self._bank[rng.integers(len(self._bank))]

    def _excerpt(self) -> tuple[Spectra, Floats]:
        """Noise spectra (FRAMES + 1, BINS), and estimates (FRAMES, 3, CELLS) made with a log or without."""
        rng, noise = self._rng, self._noise()
        start = rng.integers(4, len(noise.spectra) - FRAMES)
        colour = random_colour(rng, 3) * (_housing(rng) if rng.random() < 0.25 else 1)
        estimates = np.zeros((FRAMES, 3, CELLS), np.float32)
        if rng.random() < 0.45:
            estimates[:, :2] = noise.predicted[start : start + FRAMES]
        else:
            estimates[:, 1] = noise.average
        estimates *= pooled(colour**2)
        spectra = noise.spectra[start - 1 : start + FRAMES] * colour
        if rng.random() < 0.15:  # gears rattle and scrape, which no log foretells
            depth = rng.uniform(0.15, 0.7)
            swings = wander(rng, FRAMES + 1, log_uniform(rng, 1.5, 12)) - depth
            spectra *= np.exp(depth * swings).astype(np.float32)[:, None]
        return spectra, estimates

    def _spoil(self, estimates: Floats, noise_power: float) -> None:
        """Give the estimates the faults of a real calibration: a wrong colour, a wandering gain, a log that stops."""
        rng = self._rng
        for row in range(2):
            estimates[:, row] *= pooled(random_colour(rng, log_uniform(rng, 0.3, 5)) ** 2)
        decibels = log_uniform(rng, 0.3, 3) * (rng.normal() + wander(rng, FRAMES, log_uniform(rng, 15, 200)))
        start = -10 * rng.random() * np.log10(min(noise_power, 1)) + rng.normal(0, 4)
        decibels += start * np.exp(-np.arange(FRAMES) / log_uniform(rng, 3, 60)) * (rng.random() < 0.5)
        if noise_power < 0.01:  # the gain is then found from the quietest speech
            decibels += rng.random() * (-10 * np.log10(noise_power) - 20)
        estimates *= (10 ** (decibels / 10)).astype(np.float32)[:, None, None]
        fault = rng.random()
        if fault < 0.13:
            estimates[:] = 0
        elif fault < 0.15:
            estimates[:] = self._excerpt()[1] * noise_power
        elif fault < 0.17:
            estimates[rng.integers(FRAMES) :] = estimates.mean(0).sum(0) * np.array([[0], [1], [0]])

    def __call__(self) -> Example:
        rng = self._rng
        noise, estimates = self._excerpt()
        if rng.random() < 0.35:  # other things start and stop, of which the calibration knows the average at best
            for _ in range(rng.integers(1, 3)):
                gate = wander(rng, FRAMES + 1, log_uniform(rng, 8, 150)) - 1.4 * rng.random()
                gate = np.clip(gate * log_uniform(rng, 1, 30), 0, 1).astype(np.float32) * log_uniform(rng, 0.5, 12)
                other, predicted = self._excerpt()
                noise += other * gate[:, None]
                estimates[:, 1] += predicted.mean(0).sum(0) * np.mean(gate**2) * rng.integers(2)
        noise_power = 10 ** (-draw_snr(rng) / 10)
        scale = np.float32(noise_power / stft.power(noise[::3]).mean())
        noise *= np.sqrt(scale)
        estimates *= scale
        self._spoil(estimates, noise_power)
        speech = self._voices.draw(rng, FRAMES * stft.HOP) * (rng.random() > 0.02)
        noise[1:] += stft.analyse(speech)
        if rng.random() < 0.06:  # a microphone or a codec that loses the top of the band
            passed = np.clip((rng.choice([3800, 5200, 7000, 7500]) - FREQUENCIES) / 200, 1e-4, 1).astype(np.float32)
            noise *= passed
            estimates *= pooled(passed**2)
            speech = fft.irfft(
                fft.rfft(speech) * np.interp(fft.rfftfreq(len(speech), 1 / stft.RATE), FREQUENCIES, passed)
            )
        return Example(noise, estimates, speech, tolerance(noise_power, speech))
