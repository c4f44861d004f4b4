"""Time steps from stamps that may be zero, repeated, jittery or out of order.

The clock follows the stamps exactly while they rise. When one does not, the clock runs ahead of them by a plausible
step, and gives that lead back afterwards, so that the steps always add up to the stamped time.
"""

import numpy as np

from dedrl_denoiser_node.attitude.geometry import Record
from selfnoise_common.jit import part

ASSUMED_PERIOD = 0.01  # s, until stamps show the real one
LONGEST_PERIOD = 1.0  # s
LONGEST_BRIDGE = 0.05  # s of lost samples that is interpolated over; at low rates, two samples
LATEST_SAMPLE = 0.5  # s: a stamp further back than this starts a new run
PERIOD_MEMORY = 100  # samples

CLOCK = np.dtype(
    [
        ("samples", "i8"),
        ("newest", "i8"),  # ns, the greatest stamp so far
        ("unstamped", "i8"),  # samples since then
        ("measured", "i8"),  # samples that `period` rests on
        ("period", "f8"),  # s
        ("lead", "f8"),  # s that the clock is past `newest`
        ("step", "f8"),  # s to integrate the latest sample over
        ("lost", "f8"),  # s of samples that are missing before it
        ("gap", "f8"),  # s of those that `step` leaves out
        ("last_advance", "f8"),  # s
    ]
)


@part
def jumps_back(clock: Record, stamp: int) -> bool:
    limit = max(LATEST_SAMPLE, 3 * clock.period)
    return bool(stamp != 0 and clock.newest != 0 and float(clock.newest) - float(stamp) > 1e9 * limit)


@part
def tick(clock: Record, stamp: int) -> bool:
    """Set `step`, `lost` and `gap` for the next sample, and return whether its stamp was in order."""
    clock.samples += 1
    clock.lost = clock.gap = 0.0
    if clock.samples == 1:
        clock.newest, clock.period, clock.step = stamp, ASSUMED_PERIOD, 0.0
        return True
    clock.unstamped += 1
    if stamp == 0 or stamp <= clock.newest:
        clock.step = clock.period
        clock.lead += clock.step
        return False

    # Integers are exact, but their difference can overflow.
    advance = 1e-9 * (float(stamp) - float(clock.newest))
    if advance < 1e9:
        advance = 1e-9 * (stamp - clock.newest)
    count, first_stamp = clock.unstamped, clock.newest == 0 and advance > LONGEST_PERIOD * clock.unstamped
    clock.newest, clock.unstamped = stamp, 0
    if first_stamp:
        clock.step, clock.lead = clock.period, 0.0
        return True

    each, step = advance / count, advance - clock.lead
    # Two long steps in a row are a slower rate, and not two gaps.
    slower = each > 3.5 * clock.period and 0.5 * each < clock.last_advance < 2 * each
    if each <= LONGEST_PERIOD and (clock.measured == 0 or slower):
        clock.period, clock.measured, step = each, 0, each
    clock.last_advance = each
    if step > max(LONGEST_BRIDGE + clock.period, 3.5 * clock.period):
        clock.lost = clock.gap = step - clock.period
        step = clock.period
    else:
        if step > 1.9 * clock.period and clock.measured >= 10:
            clock.lost = step - clock.period
        clock.measured = min(clock.measured + count, max(PERIOD_MEMORY, 4 * count))
        clock.period += (each - clock.period) * count / clock.measured

    # A stamp that barely moves belongs to a burst, or follows a late one.
    clock.step = step if step > 0.2 * clock.period else 0.8 * clock.period
    clock.lead = clock.step - step
    if clock.lead > max(LATEST_SAMPLE, 3 * clock.period):
        clock.lead = 0.0
    return True
