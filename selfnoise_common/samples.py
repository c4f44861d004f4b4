"""Sensor data as both halves see it, whether it came from a file or from a topic."""

from dataclasses import dataclass
from typing import Literal

from selfnoise_common.arrays import Floats, Integers

MotorUnit = Literal["rad", "rad/s", "rpm", "command"]


@dataclass(frozen=True)
class ImuSamples:
    """Consecutive IMU readings as the driver sent them: stamps may repeat or go back, and values may be NaN."""

    stamps: Integers  # (N,) int64, ns
    rates: Floats  # (N, 3) float64, rad/s
    accelerations: Floats  # (N, 3) float64, m/s², +g upwards at rest
    frame: str = "imu"


@dataclass(frozen=True)
class Poses:
    """Ground truth: finite, with rising stamps, and possibly with gaps."""

    stamps: Integers  # (N,) int64, ns
    attitudes: Floats  # (N, 4) unit quaternions w, x, y, z that turn body vectors into the world
    positions: Floats  # (N, 3) m


@dataclass(frozen=True)
class Sound:
    """Consecutive mono samples."""

    samples: Floats  # (N,) float32, full scale at ±1
    rate: int  # Hz
    time: float = 0.0  # s, of the first sample, on the clock of the motor data
    subtype: str = "FLOAT"  # the source's sample format, as soundfile names it


@dataclass(frozen=True)
class MotorSamples:
    """Readings of some motors. NaN marks a motor that has no reading at that time.

    A joint that reports both position and velocity has a column for each, under the same name.
    """

    names: tuple[str, ...]  # (M,)
    units: tuple[MotorUnit, ...]  # (M,)
    times: Floats  # (N,) float64, s
    values: Floats  # (N, M) float64


@dataclass(frozen=True)
class Scene:
    """A whole recording's sound, and its motor log if it has one."""

    sound: Sound
    motors: MotorSamples | None
