"""What the columns of an IMU, pose or motor table mean, and their conversion to SI units."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

import numpy as np

from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_motor_count
from selfnoise_common.recordings.tables import Column, Table
from selfnoise_common.samples import MotorSamples, MotorUnit

T = TypeVar("T")

_DEGREE, _G = math.pi / 180, 9.80665
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
_RATE = {"": 1.0, "rad/s": 1.0, "mrad/s": 1e-3, "deg/s": _DEGREE, "dps": _DEGREE, "rpm": math.tau / 60}
_ACCELERATION = {"": 1.0, "m/s2": 1.0, "mm/s2": 1e-3, "g": _G, "mg": _G / 1000}
_LENGTH = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3}
_MOTOR: dict[str, tuple[MotorUnit, float]] = {
    "rad": ("rad", 1.0),
    "rad/s": ("rad/s", 1.0),
    "rpm": ("rpm", 1.0),
    "command": ("command", 1.0),
    "deg": ("rad", _DEGREE),
    "deg/s": ("rad/s", _DEGREE),
    "rev/s": ("rpm", 60.0),
}
_SPELLINGS = {
    r"[\^*]": "",
    "²": "2",
    "[µμ]|micro": "u",
    "milli": "m",
    "nano": "n",
    "sec(ond)?s?": "s",
    "°|degrees?": "deg",
    "radians?": "rad",
    r"[ .·]?s-1": "/s",
    r"[ .·]?s-2|/s/s": "/s2",
    " ": "",
}
_TIME_NAME = re.compile(r".*(time|stamp).*|t|ts|t_\w+")
_UNIT_SUFFIX = re.compile(r"(.*)[_ ](ns|us|ms|s|sec|seconds|dps|g|mg|m|mm|cm)")
_EUROC_TRUTH_WIDTH = 17  # velocity and biases follow the pose
_UNIX_TIMES = 1e18, 4e18  # ns: the years 2001 to 2096

# What a quantity is called, a pattern for its headings in letters only, and its units. The order is ASL's.
Quantity = tuple[str, str, Mapping[str, float]]
IMU_COLUMNS: list[Quantity] = [
    *((f"w_{axis}", f"(field|imu)?(w|wrss|g|gyr.*|omega|ang.*|rate){axis}", _RATE) for axis in "xyz"),
    *((f"a_{axis}", f"(field|imu)?(a|arss|acc.*|lin.*){axis}", _ACCELERATION) for axis in "xyz"),
]
POSE_COLUMNS: list[Quantity] = [
    *((f"p_{axis}", f"(|p|prsr|t|.*pos|.*position|.*translation){axis}", _LENGTH) for axis in "xyz"),
    *((f"q_{axis}", f"(q|qrs|quat.*|.*orientation|.*rotation){axis}", {"": 1.0, "-": 1.0}) for axis in "wxyz"),
]


def stamped_rows(table: Table, quantities: Sequence[Quantity]) -> Iterator[tuple[Integers, Floats]]:
    """Yield stamps in ns and the `quantities` in SI units, found by heading or, with no header, by ASL's order."""
    fraction: list[int] = []
    if table.columns:
        columns = [_with_suffix_as_unit(column) for column in table.columns]
        wanted = [_find(name, pattern, columns, table.source) for name, pattern, _ in quantities]
        scales = [_unit(columns[i], units, table.source) for i, (_, _, units) in zip(wanted, quantities, strict=True)]
        if found := _split_time(table):
            time, fraction, tick = found[0], [found[1]], 10**9
        else:
            time = _time_column(table)
            tick = _unit(columns[time], _NANOSECONDS, table.source) if columns[time].unit else 0
    elif table.width in (len(quantities) + 1, _EUROC_TRUTH_WIDTH):
        time, wanted, scales, tick = 0, list(range(1, len(quantities) + 1)), [1.0] * len(quantities), 0
    else:
        names = ", ".join(name for name, _, _ in quantities)
        raise RecordingError(
            f"{table.source} has {table.width} columns and no header, and needs these: timestamp, {names}"
        )
    for times, values in table.blocks(time, wanted + fraction):
        tick = tick or _unstated_tick(times, table.source)
        nanoseconds = np.nan_to_num(values[:, len(wanted) :]).sum(axis=1).astype(np.int64)
        yield _stamps(times, tick, table.source) + nanoseconds, values[:, : len(wanted)] * scales


def motor_rows(table: Table) -> Iterator[MotorSamples]:
    """Yield the rows of a motors.csv."""
    if not table.columns:
        raise RecordingError(f"{table.source} has no header, such as: time [s],elbow [rad],rotor [rpm]")
    time = _time_column(table)
    clock = _with_suffix_as_unit(table.columns[time])
    tick = _unit(clock, _NANOSECONDS, table.source) / 1e9 if clock.unit else 1.0
    # A column of remarks is passed over. One of numbers must say what it is.
    wanted = [i for i, column in enumerate(table.columns) if column.unit or (column.heading and i in table.numeric)]
    wanted = [index for index in wanted if index != time]
    names = tuple(table.columns[index].name for index in wanted)
    check_motor_count(len(set(names)), table.source)
    if not names:
        raise RecordingError(f"{table.source} has no motor columns")
    units, scales = zip(*(_unit(table.columns[index], _MOTOR, table.source) for index in wanted), strict=True)
    keys = list(zip(names, units, strict=True))
    if repeated := [name for name, unit in keys if keys.count((name, unit)) > 1]:
        raise RecordingError(f"{table.source} has two columns for the motor {repeated[0]!r}")
    for times, values in table.blocks(time, wanted):
        yield MotorSamples(names, units, np.array(times, dtype=float) * tick, values * scales)


def _with_suffix_as_unit(column: Column) -> Column:
    found = None if column.unit else _UNIT_SUFFIX.fullmatch(column.name.lower())
    return Column(column.heading, found[1], found[2]) if found else column


def _time_column(table: Table) -> int:
    for index, column in enumerate(table.columns):
        if _TIME_NAME.fullmatch(column.name.lower()) and _spelled(column.unit) not in _MOTOR:
            return index
    for index, column in enumerate(table.columns):
        if _spelled(column.unit) in _NANOSECONDS:
            return index
    raise RecordingError(f"{table.source} has no time column among {_headings(table.columns)}")


def _split_time(table: Table) -> tuple[int, int] | None:
    """The columns of a ROS stamp's seconds and nanoseconds, if the table has both."""
    names = [column.name.lower() for column in table.columns]
    for index, name in enumerate(names):
        if (found := re.fullmatch(r"(.*?)(?:nano|n)(secs?)", name)) and found[1] + found[2] in names:
            return names.index(found[1] + found[2]), index
    return None


def _find(name: str, pattern: str, columns: list[Column], source: str) -> int:
    found = [i for i, column in enumerate(columns) if re.fullmatch(pattern, re.sub("[^a-z]", "", column.name.lower()))]
    if len(found) != 1:
        amount = "more than one" if found else "no"
        raise RecordingError(f"{source} has {amount} column for {name} among {_headings(columns)}")
    return found[0]


def _headings(columns: list[Column]) -> str:
    return ", ".join(repr(column.heading[:40]) for column in columns[:20])


def _spelled(unit: str) -> str:
    for pattern, plain in _SPELLINGS.items():
        unit = re.sub(pattern, plain, unit)
    return unit


def _unit(column: Column, units: Mapping[str, T], source: str) -> T:
    if (unit := _spelled(column.unit)) not in units:
        known = ", ".join(f"[{name}]" for name in units if name)
        raise RecordingError(f"{source}: the column {column.heading!r} needs one of the units {known}")
    return units[unit]


def _unstated_tick(times: list[str], source: str) -> int:
    """Nanoseconds per unit of a time column that names no unit. ASL's unit is ns."""
    values = np.array(times, dtype=float)
    steps = np.diff(values)
    step = np.median(steps[steps > 0]) if (steps > 0).any() else math.inf
    if step >= 200_000 or np.median(values) > _UNIX_TIMES[0]:
        return 1
    if step < 0.2:
        return 10**9
    for tick in (10**3, 10**6):
        if _UNIX_TIMES[0] < np.median(values) * tick < _UNIX_TIMES[1]:
            return tick
    rates = ", ".join(f"[{unit}] for {1e9 / (step * _NANOSECONDS[unit]):g} Hz" for unit in ("s", "ms", "us"))
    raise RecordingError(f"{source}: the time rises by {step:g} a row; give its unit in the header: {rates}")


def _stamps(times: list[str], tick: int, source: str) -> Integers:
    """Exact nanoseconds. A float64 would round today's to 256 ns."""
    try:
        try:
            return np.array([int(time) * tick for time in times], dtype=np.int64)
        except ValueError:
            exact = [Decimal(time) for time in times]
        if len(set(exact)) < len(exact) / 2 and "e+" in times[0].lower() and exact[0]:
            raise RecordingError(f"{source}: its stamps were rounded to {times[0].strip()}, as spreadsheets do")
        return np.array([round(time * tick) for time in exact], dtype=np.int64)
    except OverflowError:
        raise RecordingError(f"{source}: its times are too large for their unit; check the header") from None
