"""The paper's motor data-driven dictionary: from joint positions to the harmonic part of the noise (Eq. 1, 2, 5–7)."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from egonoise_node.motors import FrequencyMap, MotorTracker, throttle_names
from egonoise_node.nmf import TINY
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.jit import kernel
from selfnoise_common.samples import MotorSamples

FRAME_SECONDS = 0.064
MAX_READINGS = 16  # L. A faster log is thinned: its further atoms would lie on top of these.
_STEPS = 32  # places in each bin at which an atom can be centred, so that all share a small table of shapes
_CUT_OFF = 1e-6  # of its peak, where an atom ends


def differenced_speeds(stamps: Floats, positions: Floats, times: Floats) -> Floats:
    """Eq. 1: the speed in rad/s between the two adjacent readings around each of `times`. `stamps` must rise."""
    if np.abs(positions).max() <= math.tau:
        positions = np.unwrap(positions)
    speeds = np.diff(positions) / np.diff(stamps)
    result: Floats = speeds[np.clip(np.searchsorted(stamps, times) - 1, 0, len(speeds) - 1)]
    return result


def fundamentals(motors: MotorSamples, maps: Mapping[str, FrequencyMap], centres: Floats, smooth: bool) -> Floats:
    """Eq. 2: f₀ in Hz, (T, ΣL), at the L readings that each motor has in each frame. NaN where the log has none.

    `centres` (T,) are the frames' times on the log's clock. Eq. 1 gives the speed of a motor with positions, unless
    `smooth` asks for the streaming suppressor's estimate, which all other motors get.
    """
    columns = [np.zeros((len(centres), 0))]
    for name, frequency in maps.items():
        own = [column for column, other in enumerate(motors.names) if other == name]
        stamps = np.unique(motors.times[np.isfinite(motors.values[:, own]).any(axis=1)])
        if len(stamps) < 2:
            continue
        count = int(np.clip(round(FRAME_SECONDS / np.median(np.diff(stamps))), 1, MAX_READINGS))
        times = (centres[:, None] + FRAME_SECONDS * ((np.arange(count) + 0.5) / count - 0.5)).ravel()
        tracker = MotorTracker([name], throttle_names(motors))
        tracker.add(motors)
        speeds = tracker.speeds(times)[:, 0]
        known = np.isfinite(speeds)
        for column in (column for column in own if motors.units[column] == "rad" and not smooth):
            read = np.isfinite(motors.values[:, column])
            stamps, first = np.unique(motors.times[read], return_index=True)
            if len(stamps) > 1:
                speeds = differenced_speeds(stamps, motors.values[read, column][first], times)
        columns.append(np.where(known, frequency(speeds), np.nan).reshape(-1, count))
    return np.hstack(columns)


class HarmonicAtoms:
    """Ŷ_P of Eq. 5, as a `nmf.Part`: in each frame, one bell (Eq. 6) for each harmonic of each fundamental (Eq. 7).

    D_P is never built. A bell covers some 16 of the F bins, so an atom is stored as its place and its activation.
    Atoms at one place would get the same updates, so they are stored once: a joint at rest costs nearly nothing.
    """

    def __init__(self, fundamental_bins: Iterable[Floats], bins: int, harmonics: int, width: float) -> None:
        """`fundamental_bins` (T, ΣL) is f₀ in bins, `harmonics` is I, and `width` is w in bins²."""
        reach = math.ceil(math.sqrt(-2 * width * math.log(_CUT_OFF)))
        distances = np.arange(1 - reach, reach + 1) - np.arange(_STEPS)[:, None] / _STEPS
        self._bells = np.exp(-(distances**2) / (2 * width)).astype(np.float32)
        orders = _STEPS * np.arange(1, harmonics + 1)
        frames = (np.rint(np.outer(frame, orders)) for frame in fundamental_bins)
        places = [np.unique(frame[frame < bins * _STEPS]).astype(np.int32) for frame in frames]
        self._shape = len(places), bins
        self._ends = np.cumsum([0, *map(len, places)])
        self._places = np.concatenate(places)
        self.activations: Floats = np.ones(len(self._places), np.float32)  # h_P of every frame, joined

    def start(self, power: Floats) -> None:
        """Set the activations so that Ŷ_P is about `power` (T, F) wherever there are atoms."""
        self.activations.fill(1)
        frames = np.repeat(np.arange(len(power), dtype=np.int32), np.diff(self._ends))
        self.activations = (power / np.maximum(self.power(), TINY))[frames, self._places // _STEPS]

    def power(self) -> Floats:
        power = np.empty(self._shape, np.float32)
        _synthesise(self._bells, self._ends, self._places, self.activations, power)
        return power

    def update(self, pull: Floats, push: Floats) -> None:
        _update(self._bells, self._ends, self._places, self.activations, pull, push)


# Both kernels pad a frame's spectrum, so that the bell of an atom in bin f starts at index f and never needs cutting.


@kernel
def _synthesise(bells: Floats, ends: Integers, places: Integers, activations: Floats, power: Floats) -> None:
    span, bins = bells.shape[1], power.shape[1]
    padded = np.empty(bins + span, np.float32)
    for frame in range(len(power)):
        padded[:] = 0
        for atom in range(ends[frame], ends[frame + 1]):
            bell, under, height = bells[places[atom] % _STEPS], padded[places[atom] // _STEPS :], activations[atom]
            for index in range(span):
                under[index] += height * bell[index]
        inside = padded[span // 2 - 1 :]
        for index in range(bins):
            power[frame, index] = inside[index]


@kernel
def _update(bells: Floats, ends: Integers, places: Integers, activations: Floats, pull: Floats, push: Floats) -> None:
    """`nmf.stepped`, for each atom."""
    span, bins = bells.shape[1], pull.shape[1]
    pulls, pushes = np.zeros(bins + span, np.float32), np.zeros(bins + span, np.float32)
    for frame in range(len(pull)):
        for index in range(bins):
            pulls[span // 2 - 1 + index], pushes[span // 2 - 1 + index] = pull[frame, index], push[frame, index]
        for atom in range(ends[frame], ends[frame + 1]):
            first, bell = places[atom] // _STEPS, bells[places[atom] % _STEPS]
            pulls_under, pushes_under = pulls[first:], pushes[first:]
            up = down = np.float32(0)
            for index in range(span):
                up += bell[index] * pulls_under[index]
                down += bell[index] * pushes_under[index]
            activations[atom] = max(activations[atom] * math.sqrt(up / max(float(down), TINY)), TINY)
