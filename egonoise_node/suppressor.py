"""The streaming suppressor: sound and motor data in, speech out. It knows nothing of ROS or files."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from egonoise_node import restraint, stft
from egonoise_node.model import AudioModel, shipped_network
from egonoise_node.network import NetworkFilter
from egonoise_node.noise_model import NoiseEstimator
from egonoise_node.settings import SuppressorSettings
from egonoise_node.stft_stream import FrameStream
from egonoise_node.wiener import WienerFilter
from selfnoise_common.arrays import Floats, Spectra
from selfnoise_common.errors import ModelError
from selfnoise_common.findings import Finding
from selfnoise_common.jit import kernel
from selfnoise_common.limits import check_sound
from selfnoise_common.samples import MotorSamples

DEFAULT_SETTINGS = SuppressorSettings()

_LARGEST_SAMPLE = 1e5  # beyond even 16-bit integers stored as floats
_SILENCE = 1e-17  # mean power
_JUMP = 0.25  # s; smaller steps in time are the jitter of stamps
_FINDING_SECONDS = 5.0
_LEVEL_FRAMES = 30
_MESSAGES = {
    "audio_invalid": "the audio has samples that are not finite or absurdly large, which count as silence",
    "audio_clipped": "the audio is clipped, which no filter undoes: lower the microphone's gain",
    "audio_silent": "a second of the audio is digital silence: if it lasts, check the microphone and the channel",
    "audio_restarted": "the audio's time jumped back, so the suppressor started afresh",
    "audio_gap": "the audio's time jumped ahead: some of it was lost",
}


@dataclass(frozen=True)
class Status:
    """Levels are those of the last half second, in dB against full scale."""

    input_level: float
    output_level: float
    attenuation: float  # dB
    fundamentals: dict[str, float]  # Hz, of the motors in use
    calibrated: bool
    frames: int


@kernel
def _clean(samples: Floats) -> tuple[int, int]:
    """Zero the unusable samples. Returns their count, and that of samples which stay at full scale."""
    invalid = clipped = 0
    for i in range(len(samples)):
        size = abs(samples[i])
        if not size <= _LARGEST_SAMPLE:
            samples[i] = 0
            invalid += 1
        elif 0.99 <= size <= 1 and i > 0 and samples[i] == samples[i - 1]:
            clipped += 1
    return invalid, clipped


@kernel
def _measure(spectrum: Spectra, power: Floats) -> float:
    total = np.float32(0)
    for k in range(len(power)):
        power[k] = spectrum[k].real ** 2 + spectrum[k].imag ** 2
        total += power[k]
    return float(total) / len(power)


class Suppressor:
    """Removes ego-noise from mono sound at `rate`, in chunks of any size.

    The outputs joined line up with the inputs joined, sample for sample, so the first calls return less than they are
    given and `flush` returns the rest. They do not depend on how the input is cut into chunks.
    `ratios` gives motors' fundamentals in cycles per revolution, for use without a calibration.
    """

    def __init__(
        self,
        rate: int,
        model: AudioModel | None = None,
        ratios: Mapping[str, float] | None = None,
        settings: SuppressorSettings = DEFAULT_SETTINGS,
    ) -> None:
        check_sound(rate, 1, "the audio")
        model = model or AudioModel()
        if model.method != "default":
            raise ModelError(f"a model of method {model.method} needs a whole file: train one of method default")
        self.rate = rate
        #: Called for each frame with its powers (BINS,) before and after, and the motors' fundamentals in Hz.
        self.on_frame: Callable[[Floats, Floats, dict[str, float]], None] | None = None
        self._calibrated = model.robot is not None
        self._estimator = NoiseEstimator(model.robot, dict(ratios or {}))
        self._filters: dict[bool, NetworkFilter | WienerFilter] = {
            True: NetworkFilter(model.network or shipped_network()),
            False: WienerFilter(),
        }
        self._power, self._power_after, self._gains = np.zeros((3, stft.BINS), np.float32)
        self._filtered = np.zeros(stft.BINS, np.complex64)
        self.configure(settings)
        self.reset()
        self.process(np.linspace(-1, 1, self._stream.hop))  # compiles the kernels
        self.reset()

    @property
    def delay(self) -> float:
        """The algorithmic delay in s: no output sample depends on input that comes more than this after it."""
        return 2 * self._stream.hop / self.rate

    def configure(self, settings: SuppressorSettings) -> None:
        self._filter = self._filters[settings.network]
        self._floor = 10 ** (-settings.max_attenuation / 20)

    def reset(self, keep_motors: bool = False) -> None:
        """Forget all input. `keep_motors` spares the motor data, which may already be that of the sound to come."""
        self._restart(keep_motors)
        self._seen: dict[str, float] = {}
        self._seconds = self._mean_before = self._mean_after = 0.0
        self._frames = 0

    def _restart(self, keep_motors: bool) -> None:
        self._estimator.reset(keep_motors)
        for each in self._filters.values():
            each.reset()
        self._stream = FrameStream(self.rate)
        self._balance, self._share = restraint.new_memory(), 0.0
        self._origin = 0.0  # s, the time that the first sample would have, going by the latest stamp
        self._taken = self._given = self._silent_frames = 0

    def add_motors(self, samples: MotorSamples) -> None:
        """Give motor readings, before the sound that they belong to."""
        self._estimator.add_motors(samples)

    def process(self, samples: Floats, time: float | None = None) -> Floats:
        """Take samples (N,), and return those that are finished, as float32.

        `time` is that of the first sample on the motors' clock, in s; None means that it follows on. If it jumps back,
        the earlier sound is finished first and the suppressor starts afresh.
        """
        pieces = [np.zeros(0, np.float32)]
        if time is not None and math.isfinite(time):
            step = time - self._origin - self._taken / self.rate if self._taken else 0
            if step < -_JUMP:
                pieces.append(self.flush())
            if abs(step) > _JUMP:
                self._seen["audio_restarted" if step < 0 else "audio_gap"] = self._seconds
            self._origin = time - self._taken / self.rate
        with np.errstate(over="ignore"):
            samples = np.array(samples, np.float32)
        if samples.ndim != 1:
            raise ValueError(f"samples must be mono, of shape (N,), not {samples.shape}")
        self._seconds += len(samples) / self.rate
        invalid, clipped = _clean(samples)
        if invalid:
            self._seen["audio_invalid"] = self._seconds
        if clipped:
            self._seen["audio_clipped"] = self._seconds
        for used, spectrum in self._stream.frames(samples):
            pieces.append(self._step(spectrum, self._taken + used))
        self._taken += len(samples)
        return np.concatenate(pieces, dtype=np.float32)

    def flush(self) -> Floats:
        """Return the samples that are still owed. Sound given after this starts afresh."""
        owed, silence = self._taken - self._given, np.zeros(2 * self._stream.hop, np.float32)
        pieces = [self._step(spectrum, self._taken) for _, spectrum in self._stream.frames(silence)] if owed else []
        self._restart(keep_motors=True)
        return np.concatenate([silence[:0], *pieces], dtype=np.float32)[:owed]

    def _step(self, spectrum: Spectra, end: int) -> Floats:
        """Filter the frame that ends before sample `end`."""
        before = after = _measure(spectrum, self._power)
        # Digital silence says nothing of the noise, and would drag every tracker down.
        if before > _SILENCE:
            noises = self._estimator.step(self._origin + end / self.rate, self._power)
            predicted, remainder = float(noises[:2].sum()), spectrum[: stft.BINS].copy()
            self._estimator.cancel(remainder)
            noises[:, 2 * self._stream.hop + 1 :] = 0  # above half the rate, where a calibration may still expect noise
            self._filter.step(remainder, noises, self._filtered, self._gains)
            self._share = restraint.restrain(
                spectrum, self._filtered, self._gains, predicted, self._floor, self._balance
            )
            after = _measure(spectrum, self._power_after)
            self._silent_frames = 0
        else:
            self._power_after[:] = self._power
            self._silent_frames += 1
            if self._silent_frames * stft.HOP > stft.RATE:
                self._seen["audio_silent"] = self._seconds
        self._frames += 1
        self._mean_before += (before - self._mean_before) / min(self._frames, _LEVEL_FRAMES)
        self._mean_after += (after - self._mean_after) / min(self._frames, _LEVEL_FRAMES)
        if self.on_frame:
            self.on_frame(self._power.copy(), self._power_after.copy(), self._estimator.fundamentals)
        finished = self._stream.join(spectrum, 1 - self._share)
        self._given += len(finished)
        return finished

    def findings(self) -> list[Finding]:
        """What is wrong with the sound or the motor data now, or was in the last few seconds."""
        recent = [code for code, when in self._seen.items() if self._seconds - when < _FINDING_SECONDS]
        return [Finding(code, _MESSAGES[code]) for code in recent] + self._estimator.findings()

    def status(self) -> Status:
        before, after = (10 * math.log10(mean + _SILENCE) for mean in (self._mean_before, self._mean_after))
        return Status(before, after, before - after, dict(self._estimator.fundamentals), self._calibrated, self._frames)
