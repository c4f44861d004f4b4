"""The gyro half's streaming class, which the node, the command and the evaluation all drive."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from dedrl_denoiser_node.attitude import pipeline
from dedrl_denoiser_node.attitude.epoch import plain_track
from dedrl_denoiser_node.attitude.findings import describe
from dedrl_denoiser_node.attitude.monitor import FAULTS, LOG, RESTARTS
from dedrl_denoiser_node.attitude.run import MODEL, OPTIONS
from dedrl_denoiser_node.attitude.start import start_state
from dedrl_denoiser_node.attitude.track import GYRO_BIAS, GYRO_MATRIX
from dedrl_denoiser_node.model import GyroModel
from dedrl_denoiser_node.settings import ACCELERATION_UNITS, RATE_UNITS, GyroSettings
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.errors import RecordingError
from selfnoise_common.findings import Finding
from selfnoise_common.jit import specialise
from selfnoise_common.samples import ImuSamples

DEFAULT_SETTINGS = GyroSettings()


class Estimate:
    """The result for one sample, or for N stacked. Each field is a view of `values`, (28,) or (N, 28)."""

    __slots__ = ("values",)

    def __init__(self, values: Floats) -> None:
        self.values = values

    @property
    def rate(self) -> Floats:
        """(3,) rad/s, with the errors that are known taken off."""
        return self.values[..., pipeline.RATE : pipeline.ACCELERATION]

    @property
    def acceleration(self) -> Floats:
        """(3,) m/s², calibrated, with gravity in it."""
        return self.values[..., pipeline.ACCELERATION : pipeline.ATTITUDE]

    @property
    def attitude(self) -> Floats:
        """(4,) w, x, y, z: turns body vectors into a z-up world in which the first yaw is zero."""
        return self.values[..., pipeline.ATTITUDE : pipeline.ATTITUDE_COVARIANCE]

    @property
    def attitude_covariance(self) -> Floats:
        """(9,) rad², by rows, about the world's axes: the last is the heading's variance."""
        return self.values[..., pipeline.ATTITUDE_COVARIANCE : pipeline.RATE_COVARIANCE]

    @property
    def rate_covariance(self) -> Floats:
        """(9,) rad²/s², by rows, about the body's axes."""
        return self.values[..., pipeline.RATE_COVARIANCE :]


@dataclass(frozen=True)
class Status:
    bias: Floats  # (3,) rad/s: the model's, and what this run has shown beyond it
    bias_sigma: Floats  # (3,) rad/s
    at_rest: bool
    model_in_use: bool
    sample_rate: float  # Hz; 0 until the stamps have shown it
    samples: int
    faults: dict[str, int]  # how often each has happened, by its finding's code


class GyroDenoiser:
    """Turns IMU readings into clean rates and an attitude. It is causal, and its memory does not grow."""

    def __init__(self, model: GyroModel | None = None, settings: GyroSettings = DEFAULT_SETTINGS) -> None:
        self._start = start_state(model)
        self._options, self._log = np.zeros(1, OPTIONS), np.zeros(1, LOG)
        self._stamp, self._rate, self._acceleration = np.zeros(1, np.int64), np.zeros((1, 3)), np.zeros((1, 3))
        self.settings = settings
        self.configure(settings)
        self.reset()
        # The arguments' types never change, and checking them on each call would double the cost of a step.
        arguments = self._stamp, self._rate, self._acceleration, self._rate, *self._records
        self._kernel = specialise(pipeline.run_samples, *arguments)

    def configure(self, settings: GyroSettings) -> None:
        """Change the settings. A change in what the readings mean starts afresh."""
        before, self.settings = self.settings, settings
        units = RATE_UNITS[settings.rate_unit], ACCELERATION_UNITS[settings.acceleration_unit]
        self._options[0] = settings.open_loop, settings.gravity_removed, settings.constant_dt, *units
        meaning = "rate_unit", "acceleration_unit", "gravity_removed", "constant_dt"
        if any(getattr(before, name) != getattr(settings, name) for name in meaning):
            self.reset()

    def reset(self) -> None:
        """Forget everything that the stream has shown."""
        self._log[:] = 0
        self._restart()

    def step(self, stamp_ns: int, rate: Sequence[float] | Floats, acceleration: Sequence[float] | Floats) -> Estimate:
        """Take one reading. A stamp of 0 means that there is none."""
        self._stamp[0], self._rate[0], self._acceleration[0] = stamp_ns, rate, acceleration
        return Estimate(self._run(self._stamp, self._rate, self._acceleration)[0])

    def process(self, samples: ImuSamples) -> Estimate:
        """Take many readings, with the same result as from `step`."""
        stamps = np.require(samples.stamps, np.int64, ["C", "W", "A", "E"])
        rates, accelerations = (
            np.require(x, np.float64, ["C", "W", "A", "E"]) for x in (samples.rates, samples.accelerations)
        )
        if stamps.ndim != 1 or not rates.shape == accelerations.shape == (len(stamps), 3):
            shapes = f"{stamps.shape}, {rates.shape} and {accelerations.shape}"
            raise RecordingError(f"stamps, rates and accelerations must be (N,), (N, 3) and (N, 3), not {shapes}")
        return Estimate(self._run(stamps, rates, accelerations))

    def findings(self, recent: bool = True, as_options: bool = False) -> list[Finding]:
        """What is wrong with the last seconds of input or, unless `recent`, with all of it since the last reset.

        Messages name settings as parameters, or `as_options` of the command.
        """
        return describe(self._log[0], self.settings, recent, as_options)

    def status(self) -> Status:
        run, clock, log = self._state.runs[0], self._state.clocks[0], self._log[0]
        which = plain_track(self._state.tracks) if self.settings.open_loop else run["in_use"]
        track = self._state.tracks[which]
        tracked = 0 if self.settings.open_loop else track["errors"][GYRO_BIAS:GYRO_MATRIX]
        covariance = run["plain_bias"] if self.settings.open_loop else track["bias_covariance"]
        timed = clock["measured"] > 0 or (self.settings.constant_dt > 0 and clock["samples"] > 0)
        return Status(
            bias=track["gyro_bias"] + tracked,
            bias_sigma=np.sqrt(np.diag(covariance)),
            at_rest=bool(track["at_rest"]),
            model_in_use=bool(which == MODEL),
            sample_rate=1 / float(clock["period"]) if timed else 0.0,
            samples=int(log["samples"]),
            faults=dict(zip(FAULTS, log["counts"].tolist(), strict=True)),
        )

    def _restart(self) -> None:
        self._state = deepcopy(self._start)
        self._records: tuple[Any, ...] = self._options, self._log, *vars(self._state).values()

    def _run(self, stamps: Integers, rates: Floats, accelerations: Floats) -> Floats:
        out = np.empty((len(stamps), pipeline.COLUMNS))
        done = self._kernel(stamps, rates, accelerations, out, *self._records)
        while done < len(stamps):
            self._restart()
            self._log["counts"][0, RESTARTS] += 1
            self._log["last"][0, RESTARTS] = self._log["time"][0]
            done += self._kernel(stamps[done:], rates[done:], accelerations[done:], out[done:], *self._records)
        return out
