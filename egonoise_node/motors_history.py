"""The kernels behind `MotorTracker`: keeping readings in order, and turning them into speeds (Eq. 1).

A history is `readings` (R, capacity, 2), holding stamp and value, with `counts` (R,) in use. Motor m has its positions
in row 2m and its speeds in row 2m + 1.
"""

import math

import numpy as np

from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.jit import kernel

KEPT = 2048  # readings that a row always keeps: 6 s or more
_LEAST_STEP = 0.0031  # s; closer readings are repeats, or say nothing new about a frame of sound
_RESTART = 0.5  # s; a stamp further back than this is a clock that has jumped, not a reading out of order
_ROUNDING = 1.3e-5  # s; stamps counted from 1970 must fall on the same side of a frame's end as those counted from 0
_LARGEST = 1e9  # beyond any position, speed or command
_POSITION_REACH, _SPEED_REACH = 0.06, 0.04  # s, on each side of the time asked for
_COASTING = 0.15  # s for which an acceleration is taken to last after the newest reading
_WANDER = 0.06  # how fast a speed changes unseen, relative to itself, per s
PATIENCE = 0.4  # s beyond two of its usual intervals for which a reading still counts
LONGEST_INTERVAL = 1.2  # s


@kernel
def _count_until(row: Floats, count: int, time: float) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if row[middle, 0] <= time:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _insert(row: Floats, count: int, time: float, value: float) -> int:
    place = count
    while place > 0 and row[place - 1, 0] > time:
        place -= 1
    if (place > 0 and time - row[place - 1, 0] < _LEAST_STEP) or (place < count and row[place, 0] - time < _LEAST_STEP):
        return count
    for index in range(count, place, -1):
        row[index, 0], row[index, 1] = row[index - 1, 0], row[index - 1, 1]
    row[place, 0], row[place, 1] = time, value
    return count + 1


@kernel
def store(
    readings: Floats, counts: Integers, held: Floats, rows: Integers, scales: Floats, times: Floats, values: Floats
) -> None:
    """Add column c of `values` (N, C), times `scales[c]`, to row `rows[c]` unless that is negative.

    The capacity must exceed `KEPT` + N. `held` (R, 2) keeps a reading from far in the past until the next one shows
    whether it was a stray stamp or the start of a new pass.
    """
    for column in range(len(rows)):
        r = rows[column]
        if r < 0:
            continue
        row, count = readings[r], counts[r]
        if count + len(times) >= len(row):
            for index in range(KEPT):
                row[index, 0], row[index, 1] = row[count - KEPT + index, 0], row[count - KEPT + index, 1]
            count = KEPT
        for n in range(len(times)):
            time, value = times[n], values[n, column] * scales[column]
            if not (abs(value) < _LARGEST and math.isfinite(time)):
                continue
            if count > 0 and time < row[count - 1, 0] - _RESTART:
                if not 0 < time - held[r, 0] < LONGEST_INTERVAL:
                    held[r, 0], held[r, 1] = time, value
                    continue
                count = _insert(row, _count_until(row, count, held[r, 0] - _LEAST_STEP), held[r, 0], held[r, 1])
            held[r, 0] = np.nan
            count = _insert(row, count, time, value)
        counts[r] = count


@kernel
def _fit(row: Floats, count: int, time: float, positions: bool) -> tuple[float, float, float]:
    """Signed speed, acceleration and the speed's standard deviation, from a weighted polynomial around `time`.

    Eq. 1 is the case of two positions. A parabola through more of them averages out the steps of a coarse encoder.
    """
    after = _count_until(row, count, time + _ROUNDING)
    if after < 1 or count < 1 + positions:
        return np.nan, 0.0, 0.0
    interval = min(row[after - 1, 0] - row[after - 2, 0], LONGEST_INTERVAL) if after > 1 else LONGEST_INTERVAL
    unseen = time - row[after - 1, 0]
    if unseen > PATIENCE + 2 * interval:
        return np.nan, 0.0, 0.0
    centre = min(time, row[count - 1, 0])
    if after < count:
        unseen = min(unseen, row[after, 0] - time)

    reach = _POSITION_REACH if positions else _SPEED_REACH
    reach += max(0.0, reach - (row[count - 1, 0] - centre))  # what the future lacks comes from the past
    first, last = after, after
    while first > 0 or last < count:
        behind = centre - row[first - 1, 0] if first > 0 else np.inf
        ahead = row[last, 0] - centre if last < count else np.inf
        distance = min(behind, ahead)
        if last - first < 2 + positions and distance < 2 * LONGEST_INTERVAL + PATIENCE:
            reach = max(reach, 1.2 * distance)
        elif distance >= reach:
            break
        if behind <= ahead:
            first -= 1
        else:
            last += 1
    if last - first < 1 + positions:
        return np.nan, 0.0, 0.0

    s0 = s1 = s2 = s3 = s4 = y0 = y1 = y2 = yy = y = 0.0
    for index in range(first, last):
        if index > first:
            step = row[index, 1] - row[index - 1, 1]
            # An angle beyond one turn is not wrapped by its driver, and may really move by more than π.
            if positions and abs(step) > math.pi and max(abs(row[index, 1]), abs(row[index - 1, 1])) < 6.3:
                step -= math.copysign(2 * math.pi, step)
            y += step
        x = (row[index, 0] - centre) / reach
        w = (1 - x * x) ** 2
        s0, s1, s2, s3, s4 = s0 + w, s1 + w * x, s2 + w * x * x, s3 + w * x * x * x, s4 + w * x * x * x * x
        y0, y1, y2, yy = y0 + w * y, y1 + w * x * y, y2 + w * x * x * y, yy + w * y * y
    # Eliminating the constant term leaves two equations, for the linear and the quadratic one.
    a, b, c = s2 - s1 * s1 / s0, s3 - s1 * s2 / s0, s4 - s2 * s2 / s0
    p, q = y1 - s1 * y0 / s0, y2 - s2 * y0 / s0
    linear, quadratic, leverage = (p / a if a > 1e-12 else 0.0), 0.0, 1 / s0
    if positions:
        leverage = 1 / (a * reach * reach)
        if a * c - b * b > 1e-9:
            linear, quadratic = (c * p - b * q) / (a * c - b * b), (a * q - b * p) / (a * c - b * b)
            leverage = c / ((a * c - b * b) * reach * reach)
        speed, acceleration = linear / reach, 2 * quadratic / (reach * reach)
    else:
        speed, acceleration = row[first, 1] + (y0 - linear * s1) / s0, linear / reach
    scatter = max(yy - y0 * y0 / s0 - linear * p - quadratic * q, 0.0) / s0

    fading = math.exp((centre - time) / _COASTING) if time > centre else 1.0
    speed += acceleration * _COASTING * (1 - fading)
    drift = unseen * (_WANDER * abs(speed) + 0.3 * abs(acceleration))
    return speed, acceleration * fading, math.sqrt(scatter * leverage + drift * drift)


@kernel
def estimate(readings: Floats, counts: Integers, times: Floats, until: Floats, motion: Floats, newest: Floats) -> None:
    """Fill `motion` (T, M, 3) from the readings stamped up to `until` (T,), and `newest` (M,) with the last used."""
    for t in range(len(times)):
        for m in range(motion.shape[1]):
            speed, acceleration, deviation = np.nan, 0.0, 0.0
            newest[m] = -np.inf
            for r in range(2 * m + 1, 2 * m - 1, -1):
                count = _count_until(readings[r], counts[r], until[t] + _ROUNDING)
                # Some drivers fill the velocities with zeros, so a zero gives way to the positions.
                if count > 0 and not abs(speed) > 0:
                    newest[m] = max(newest[m], readings[r, count - 1, 0])
                    found = _fit(readings[r], count, times[t], r == 2 * m)
                    if math.isfinite(found[0]):
                        speed, acceleration, deviation = found
            motion[t, m, 0] = abs(speed)
            motion[t, m, 1] = acceleration if speed >= 0 else -acceleration
            motion[t, m, 2] = deviation
