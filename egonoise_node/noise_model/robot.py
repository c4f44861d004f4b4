"""What a calibration knows about a robot's sound.

With uₘ the speed of motor m over its top speed, and φₖ the curves of `speed_curves`, the noise power is

    idle + response · Σₘ Σₖ φₖ(uₘ) · (motor_spectra[m, k] + Σᵢ line_levels[m, k, i] · line at i · f₀ of m)

The lines are the paper's motor atoms (Eq. 6), with activations that follow the speed instead of being free.
"""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from egonoise_node.motors import MAX_RATIO, FrequencyMap
from egonoise_node.stft import BINS
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import ModelError
from selfnoise_common.jit import kernel
from selfnoise_common.limits import MAX_MOTORS

HARMONICS = 40
CURVES = 4
MAX_ATOMS = 256
MAX_LAG = 1.0  # s
_USUAL_LAG = 0.025  # s, of a sound card's buffers
_FASTEST = 3.0  # times the top speed; anything beyond is more likely a glitch than a motion
_MIN_POWER, _MAX_POWER = 1e-36, 1e24


@kernel
def speed_curves(motion: Floats, rests: Floats, tops: Floats, curves: Floats) -> None:
    """Fill `curves` (T, M, CURVES) with u^½, u, u² and u⁴, where u runs from 0 at `rests` to 1 at `tops`.

    A sum of these with weights ≥ 0 is silent at rest and rises with speed, so it extends to speeds not yet heard.
    """
    for t in range(motion.shape[0]):
        for m in range(motion.shape[1]):
            u = (motion[t, m, 0] - rests[m]) / (tops[m] - rests[m])
            u = min(u, _FASTEST) if u > 1e-4 else 0.0
            curves[t, m, 0] = np.sqrt(u) * u / (u + 0.02)  # an encoder's flicker at rest makes no sound
            curves[t, m, 1], curves[t, m, 2], curves[t, m, 3] = u, u * u, u * u * u * min(u, 1.0)


@dataclass(frozen=True)
class Motor:
    """One motor. A `slope` of zero means that it has no harmonics."""

    name: str
    throttle: bool  # whether its speed is a command, and not in rad/s
    top_speed: float
    slope: float = 0.0  # of its `FrequencyMap`
    offset: float = 0.0
    jitter: float = 0.003  # how far the fundamental strays from that map, relative to itself
    width: float = 0.002  # how far it spreads within a frame, likewise

    @property
    def frequency_map(self) -> FrequencyMap:
        return FrequencyMap(self.slope, self.offset)

    @property
    def rest_speed(self) -> float:
        """The speed at which it stops, which for a pulse width is far from zero."""
        return max(-self.offset / self.slope, 0.0) if self.slope else 0.0

    def is_sound(self) -> bool:
        return (
            isinstance(self.name, str)
            and isinstance(self.throttle, bool)
            and 0 <= self.slope <= MAX_RATIO
            and abs(self.offset) <= MAX_RATIO
            and self.rest_speed < self.top_speed < 1e12
            and 0 <= self.jitter <= 0.1
            and 0 <= self.width <= 0.1
        )


@dataclass(frozen=True)
class RobotSound:
    """Spectra are float32, in the units of `stft.power`. Atoms sum to one."""

    motors: tuple[Motor, ...]
    lag: float  # s by which the sound trails the motor data
    echo: float  # the share of the motors' power that comes from earlier frames, through the room
    idle: Floats  # (BINS,) with all motors at rest
    response: Floats  # (BINS,) the resonances between motors and microphone
    motor_spectra: Floats  # (M, CURVES, BINS)
    line_levels: Floats  # (M, CURVES, HARMONICS)
    residual_dictionary: Floats  # (K_R, BINS) the paper's D_R (Eq. 8): what the motor data leaves unexplained
    mean_spectrum: Floats  # (BINS,) of the whole noise, for when there is no motor data
    whole_dictionary: Floats  # (K, BINS) likewise

    @classmethod
    def without_motors(cls, spectrum: Floats, dictionary: Floats) -> "RobotSound":
        return cls(
            motors=(),
            lag=_USUAL_LAG,
            echo=0.0,
            idle=spectrum,
            response=np.ones(BINS, np.float32),
            motor_spectra=np.zeros((0, CURVES, BINS), np.float32),
            line_levels=np.zeros((0, CURVES, HARMONICS), np.float32),
            residual_dictionary=dictionary,
            mean_spectrum=spectrum,
            whole_dictionary=dictionary,
        )

    def to_tensors(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """A JSON description, and the arrays by name."""
        description = {"motors": [asdict(motor) for motor in self.motors], "lag": self.lag, "echo": self.echo}
        return description, {f.name: getattr(self, f.name) for f in fields(self) if f.name not in description}

    @classmethod
    def from_tensors(cls, description: dict[str, Any], tensors: dict[str, Floats]) -> "RobotSound":
        try:
            motors = tuple(Motor(**entry) for entry in description["motors"])
            lag, echo = float(description["lag"]), float(description["echo"])
            sound = all(motor.is_sound() for motor in motors) and abs(lag) <= MAX_LAG and 0 <= echo < 1
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ModelError(f"the model's description of the robot is damaged: {error!r}") from error
        if not sound or not len({motor.name for motor in motors}) == len(motors) <= MAX_MOTORS:
            raise ModelError("the model's description of the robot has motors, a lag or an echo that cannot be right")
        shapes = {
            **dict.fromkeys(("idle", "response", "mean_spectrum"), (BINS,)),
            "motor_spectra": (len(motors), CURVES, BINS),
            "line_levels": (len(motors), CURVES, HARMONICS),
        }
        for name in ("residual_dictionary", "whole_dictionary"):
            shapes[name] = (min(max(np.size(tensors.get(name, ())) // BINS, 1), MAX_ATOMS), BINS)
        for name, shape in shapes.items():
            if name not in tensors or tensors[name].shape != shape:
                raise ModelError(f"the model lacks a tensor {name!r} of shape {shape}")
            if not ((tensors[name] >= 0) & (tensors[name] < _MAX_POWER)).all():
                raise ModelError(f"the model's tensor {name!r} holds values that are no power")
        if not all(tensors[name].min() > _MIN_POWER for name in ("idle", "response", "mean_spectrum")):
            raise ModelError("the model's noise spectra must be above zero")
        return cls(motors, lag, echo, **{name: np.array(tensors[name], np.float32, order="C") for name in shapes})
