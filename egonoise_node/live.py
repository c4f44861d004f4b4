"""The suppressor on live input, where sound and motor data arrive separately and in any order."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from egonoise_node import stft
from egonoise_node.model import AudioModel
from egonoise_node.settings import SuppressorSettings
from egonoise_node.suppressor import Suppressor
from selfnoise_common.arrays import Floats
from selfnoise_common.messages.audio import TimedSound
from selfnoise_common.samples import MotorSamples, Sound

_HOPELESS = 0.5  # s by which motor data is overdue when waiting for it ends
_STAMP_JITTER = 0.02  # s


@dataclass
class _Owed:
    """What has yet to come out of one chunk that went in."""

    count: int
    time: float


class LiveSuppressor:
    """Holds each chunk until the motor data of its time has come, so that the output is what a recording would give.

    No chunk is held for long: see `release`. `emit` gets the clean sound, with the time at which that was heard.
    """

    def __init__(
        self,
        model: AudioModel | None,
        ratios: Mapping[str, float],
        settings: SuppressorSettings,
        emit: Callable[[Sound], None],
    ) -> None:
        self._model, self._ratios, self._settings, self._emit = model, ratios, settings, emit
        self.suppressor = Suppressor(stft.RATE, model, ratios, settings)
        self._held: deque[tuple[TimedSound, float]] = deque()
        self._owed: deque[_Owed] = deque()
        self._motor_times: deque[float] = deque(maxlen=5)
        self._early_motors: deque[MotorSamples] = deque(maxlen=200)
        self._first_sound = math.nan

    @property
    def uses_motors(self) -> bool:
        return bool(self._ratios or (self._model and self._model.robot and self._model.robot.motors))

    @property
    def holding(self) -> bool:
        return bool(self._held)

    @property
    def deadline(self) -> float:
        """When `release` must next be called, if no more input comes."""
        return self._held[0][1] if self._held else math.inf

    @property
    def held_chunk(self) -> float:
        """The length in s of the newest chunk that is held, or 0."""
        return len(self._held[-1][0].samples) / self._held[-1][0].rate if self._held else 0.0

    def configure(self, settings: SuppressorSettings) -> None:
        self._settings = settings
        self.suppressor.configure(settings)

    def add_motors(self, samples: MotorSamples) -> None:
        self.suppressor.add_motors(samples)
        self._early_motors.append(samples)  # for the suppressor that another sample rate will need
        time = float(samples.times[-1])
        if self._motor_times and time < self._motor_times[-1] - _HOPELESS:
            self._motor_times.clear()
        if not self._motor_times or time > self._motor_times[-1]:
            self._motor_times.append(time)

    def add_sound(self, sound: TimedSound, deadline: float) -> None:
        """`deadline` is when to stop waiting for this chunk's motor data, on the clock that `release` is given."""
        if math.isnan(self._first_sound):
            self._first_sound = sound.time
        self._held.append((sound, deadline))

    def release(self, now: float) -> None:
        """Process the chunks whose motor data has come, is not expected, or has missed its deadline."""
        while self._held and (now >= self._held[0][1] or not self._expects_motors(self._held[0][0])):
            self._process(self._held.popleft()[0])

    def flush(self) -> None:
        """Emit all that is left, when the sound stops. What comes after starts afresh."""
        self.release(math.inf)
        self._finish()

    def reset(self) -> None:
        self.flush()
        self.suppressor.reset()
        self._motor_times.clear()
        self._early_motors.clear()
        self._first_sound = math.nan

    def _expects_motors(self, sound: Sound) -> bool:
        times = self._motor_times
        interval = min((times[index] - times[index - 1] for index in range(1, len(times))), default=0.0)
        earliest_next = times[-1] + max(interval / 2, interval - _STAMP_JITTER) if times else self._first_sound
        end = sound.time + len(sound.samples) / sound.rate
        return self.uses_motors and sound.time - _HOPELESS < earliest_next <= end

    def _process(self, sound: TimedSound) -> None:
        if sound.restart or sound.rate != self.suppressor.rate:
            self._finish()
        if sound.rate != self.suppressor.rate:
            on_frame = self.suppressor.on_frame
            self.suppressor = Suppressor(sound.rate, self._model, self._ratios, self._settings)
            self.suppressor.on_frame = on_frame
            for samples in self._early_motors:
                self.suppressor.add_motors(samples)
        self._owed.append(_Owed(len(sound.samples), sound.time))
        self._give(self.suppressor.process(sound.samples, sound.time))

    def _finish(self) -> None:
        if self._owed:
            self._give(self.suppressor.flush())

    def _give(self, samples: Floats) -> None:
        rate, left = self.suppressor.rate, len(samples)
        if not left:
            return
        time = self._owed[0].time
        while self._owed and left >= self._owed[0].count:
            left -= self._owed.popleft().count
        if left:
            self._owed[0].count -= left
            self._owed[0].time += left / rate
        self._emit(Sound(samples, rate, time))
