"""From motor data to speeds (Eq. 1), and from speeds to fundamental frequencies (Eq. 2)."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from egonoise_node import motors_history as history
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.errors import SettingError
from selfnoise_common.findings import Finding
from selfnoise_common.samples import MotorSamples, MotorUnit

MAX_RATIO = 1e6  # cycles per revolution
_OTHER_CLOCK = 5.0  # s; no queue holds data for so long
_LATE = 0.15  # s beyond the usual interval
_SLOW = 0.15  # s between readings
_MAX_LAYOUTS = 64
_THROTTLE_UNITS, _MEASURED_UNITS = ("command", "rad/s"), ("rad", "rad/s", "rpm")


@dataclass(frozen=True)
class FrequencyMap:
    """Eq. 2: the fundamental f₀ in Hz is `slope` · speed + `offset`, for a speed in rad/s or a throttle command."""

    slope: float
    offset: float = 0.0

    @classmethod
    def from_ratio(cls, ratio: float) -> "FrequencyMap":
        """From cycles per revolution. The paper's γ/2 Hz per rad/s is a ratio of π · γ."""
        if not 0 < ratio <= MAX_RATIO:
            raise SettingError(f"a ratio must be above 0 and at most {MAX_RATIO:g}, not {ratio!r}")
        return cls(ratio / math.tau)

    @property
    def ratio(self) -> float:
        return self.slope * math.tau

    def __call__(self, speeds: Floats) -> Floats:
        """Fundamentals in Hz: zero for a motor that stands still, or whose speed is unknown (NaN)."""
        return np.where(np.abs(speeds) > 0, np.maximum(self.slope * np.abs(speeds) + self.offset, 0.0), 0.0)


def parse_ratios(entries: Iterable[str]) -> dict[str, float]:
    """Read entries of the form MOTOR=N, where N is in cycles per revolution."""
    ratios: dict[str, float] = {}
    for entry in entries:
        name, _, number = (part.strip() for part in entry.rpartition("="))
        try:
            ratio = float(number)
        except ValueError:
            ratio = math.nan
        if not name or not 0 < ratio <= MAX_RATIO:
            raise SettingError(f"a ratio must be MOTOR=N with N above 0 and at most {MAX_RATIO:g}, not {entry!r}")
        if ratios.setdefault(name, ratio) != ratio:
            raise SettingError(f"the motor {name!r} has two ratios, {ratios[name]:g} and {ratio:g}")
    return ratios


def motor_names(samples: MotorSamples) -> tuple[str, ...]:
    """Each motor once, in the order of the columns."""
    return tuple(dict.fromkeys(samples.names))


def throttle_names(samples: MotorSamples) -> frozenset[str]:
    """The motors of which only a command is known."""
    measured = {name for name, unit in zip(samples.names, samples.units, strict=True) if unit != "command"}
    return frozenset(samples.names) - measured


def match_name(name: str, known: Sequence[str]) -> str:
    """The one of `known` that is `name`, or failing that differs only in case; otherwise `name` itself."""
    return name if name in known else next((other for other in known if other.casefold() == name.casefold()), name)


def name_some(names: Sequence[str]) -> str:
    """A list of motors that is short enough for a message."""
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


class MotorTracker:
    """The recent readings of the motors `names`, and their speeds at any time that those cover.

    Readings are matched by name, and may come from several publishers in any order. The `throttles` are known by their
    commands, which may be labelled rad/s, as JointState has no field for them. The history holds the last batch of
    readings and 6 s or more before it. It is no fault if one of the `optional` motors never appears.
    """

    def __init__(self, names: Sequence[str], throttles: Collection[str] = (), optional: Collection[str] = ()) -> None:
        self.names = tuple(names)
        self._throttles, self._optional = frozenset(throttles), frozenset(optional)
        self._readings = np.zeros((2 * len(self.names), 2 * history.KEPT, 2))
        self._layouts: dict[tuple[tuple[str, ...], tuple[MotorUnit, ...]], tuple[Integers, Floats]] = {}
        self.reset()
        self.add(MotorSamples((), (), np.zeros(0), np.zeros((0, 0))))
        self.motion(np.zeros(0), np.zeros(0))

    def reset(self) -> None:
        self._counts = np.zeros(len(self._readings), np.int64)
        self._held = np.full((len(self._readings), 2), np.nan)
        self._newest = np.full(len(self.names), -np.inf)
        self._known = np.zeros(len(self.names))
        self._layouts.clear()
        self._start = self._now = self._last_arrival = math.nan  # on the clock of the sound
        self._arrived = False

    def add(self, samples: MotorSamples) -> None:
        layout = self._layouts.get((samples.names, samples.units)) or self._lay_out(samples)
        # Copies, because a read-only or strided array would have the kernel compiled again.
        times = np.array(samples.times, np.float64)
        values = np.array(samples.values, np.float64, order="C").reshape(len(times), len(layout[0]))
        if (lacking := history.KEPT + len(times) + 1 - self._readings.shape[1]) > 0:
            self._readings = np.pad(self._readings, ((0, 0), (0, lacking), (0, 0)))
        history.store(self._readings, self._counts, self._held, *layout, times, values)
        self._arrived |= len(times) > 0

    def _lay_out(self, samples: MotorSamples) -> tuple[Integers, Floats]:
        """The row of the history for each column, and the factor that brings it to rad/s."""
        if len(self._layouts) >= _MAX_LAYOUTS:
            self._layouts.clear()
        first_rows = {name: 2 * index for index, name in enumerate(self.names)}
        unmatched = [name for name in self.names if name not in samples.names]
        names = [name if name in first_rows else match_name(name, unmatched) for name in samples.names]
        rows = [
            first_rows[name] + (unit != "rad")
            if name in first_rows and unit in (_THROTTLE_UNITS if name in self._throttles else _MEASURED_UNITS)
            else -1
            for name, unit in zip(names, samples.units, strict=True)
        ]
        scales = [math.tau / 60 if unit == "rpm" else 1.0 for unit in samples.units]
        layout = self._layouts[samples.names, samples.units] = np.array(rows, np.int64), np.array(scales)
        return layout

    def motion(self, times: Floats, until: Floats) -> Floats:
        """(T, M, 3): the size of each speed at `times` (T,), its rate of change, and its standard deviation.

        Only readings stamped up to `until` (T,) are used. A speed is NaN where none of those is recent enough.
        """
        motion = np.empty((len(times), len(self.names), 3))
        history.estimate(self._readings, self._counts, times, until, motion, self._newest)
        if len(times):
            self._now, self._known = float(until[-1]), motion[-1, :, 0]
            if not self._start <= self._now:
                self._start = self._now
            if self._arrived:
                self._last_arrival, self._arrived = self._now, False
        return motion

    def speeds(self, times: Floats, until: Floats | None = None) -> Floats:
        """(T, M): the size of each speed, in rad/s or as a command. Without `until`, every reading may be used."""
        times = np.ascontiguousarray(times, np.float64)
        until = np.full(len(times), np.inf) if until is None else np.ascontiguousarray(until, np.float64)
        return self.motion(times, until)[:, :, 0]

    def findings(self) -> list[Finding]:
        """What was wrong with the motor data at the last time asked for."""
        if not self.names or not self._now - self._start > history.LONGEST_INTERVAL:
            return []
        if not self._counts.any():
            return [self._explain_absence()]
        rows = [row[:count, 0] for row, count in zip(self._readings, self._counts, strict=True) if count]
        interval = median(median(np.diff(row[-9:]).tolist() or [0.0]) for row in rows)
        age = self._now - float(self._newest.max())
        missing = [name for name, speed in zip(self.names, self._known, strict=True) if math.isnan(speed)]
        arriving = self._now - self._last_arrival < history.PATIENCE + 2 * interval
        if len(missing) == len(self.names):
            ahead = min(row[0] for row in rows) - self._now
            never_in_step = self._start - float(self._newest.max()) > _OTHER_CLOCK
            if ahead > 0 or never_in_step or (arriving and age > _OTHER_CLOCK):
                gap = f"{ahead:.1f} s after" if ahead > 0 else f"{age:.1f} s before"
                message = f"the motor data is stamped {gap} the sound and is not used: put both on one clock"
                return [Finding("motors_clock", message)]
            if not arriving:
                return [Finding("motors_stopped", f"the motor data stopped {age:.1f} s ago, so only the sound is used")]
        if age > _LATE + 1.5 * interval:
            message = f"the motor data is {age:.2f} s behind the sound, so less noise is removed: check link and clocks"
            return [Finding("motors_late", message)]
        findings = []
        seen = dict(zip(self.names, self._counts[::2] + self._counts[1::2], strict=True))
        if missing := [name for name in missing if seen[name] or name not in self._optional]:
            findings.append(Finding("motors_missing", f"there is no recent data for {name_some(missing)}"))
        if interval > _SLOW:
            message = f"the motor data comes at {1 / interval:.1f} Hz: at 10 Hz or more, more noise would be removed"
            findings.append(Finding("motors_slow", message))
        return findings

    def _explain_absence(self) -> Finding:
        seen = list(dict.fromkeys(match_name(name, self.names) for names, _ in self._layouts for name in names))
        if not seen:
            return Finding("motors_absent", "there is no motor data, so only the sound is used")
        if shared := [name for name in seen if name in self.names]:
            kind = "commands" if shared[0] in self._throttles else "positions or speeds"
            return Finding("motors_unit", f"the motor data holds no {kind} for {name_some(shared)}, and is not used")
        message = f"the motor data names {name_some(seen)}, but the model and ratios know {name_some(self.names)}"
        return Finding("motors_unknown", message)
