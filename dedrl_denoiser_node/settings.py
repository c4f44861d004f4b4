"""What a user can set on the gyro's streaming class."""

import math
from dataclasses import dataclass

from selfnoise_common.settings import Settings, setting

RATE_UNITS = {"rad/s": 1.0, "deg/s": math.pi / 180}
ACCELERATION_UNITS = {"m/s2": 1.0, "g": 9.80665}


@dataclass(frozen=True)
class ReadingSettings(Settings):
    """What an IMU's readings mean."""

    constant_dt: float = setting(
        0.0, "the time between samples, if the stamps are useless; 0 uses them", unit="s", bounds=(0, 1), live=True
    )
    rate_unit: str = setting("rad/s", "the unit of the input's rates", choices=tuple(RATE_UNITS), live=True)
    acceleration_unit: str = setting(
        "m/s2", "the unit of the input's acceleration", choices=tuple(ACCELERATION_UNITS), live=True
    )
    gravity_removed: bool = setting(
        False, "the input's acceleration lacks gravity, so start level and do not correct the tilt", live=True
    )
    check_units: bool = setting(True, "treat readings that look like another unit's as an error", live=True)


@dataclass(frozen=True)
class GyroSettings(ReadingSettings):
    open_loop: bool = setting(
        False, "give the model's rates and their plain integral, with no correction from gravity or rest", live=True
    )
