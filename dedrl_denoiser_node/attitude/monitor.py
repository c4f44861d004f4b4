"""Watching the readings themselves: their noise, their faults and their units."""

import math

import numpy as np

from dedrl_denoiser_node.attitude.geometry import (
    GRAVITY,
    ZERO,
    Record,
    Vector,
    accumulate,
    add,
    approach,
    dot,
    exponential,
    norm,
    rotate,
    scale,
    store,
    vector,
)
from selfnoise_common.jit import part

FAULTS = (
    "restarts",
    "gaps",
    "lost_samples",
    "bad_stamps",
    "no_stamps",
    "bad_rates",
    "bad_accelerations",
    "saturated",
    "no_gravity",
    "acceleration_in_g",
    "acceleration_too_large",
    "rates_in_degrees",
    "fast_spin",
    "wrong_model",
)
(
    RESTARTS,
    GAPS,
    LOST_SAMPLES,
    BAD_STAMPS,
    NO_STAMPS,
    BAD_RATES,
    BAD_ACCELERATIONS,
    SATURATED,
    NO_GRAVITY,
    ACCELERATION_IN_G,
    ACCELERATION_TOO_LARGE,
    RATES_IN_DEGREES,
    FAST_SPIN,
    WRONG_MODEL,
) = range(len(FAULTS))

LARGEST_RATE = 100.0  # rad/s, well past any MEMS gyro's range
LARGEST_ACCELERATION = 1000.0  # m/s²
SMALLEST_RANGE = 1.7  # rad/s: no gyro saturates below about 100°/s
NOISE_MEMORY = 0.5  # s
GRAVITY_MEMORY = 3.0  # s

# The log outlives a restart.
LOG = np.dtype([("samples", "i8"), ("time", "f8"), ("counts", "i8", len(FAULTS)), ("last", "f8", len(FAULTS))])

MONITOR = np.dtype(
    [
        ("rate", "f8", 3),  # the latest usable readings
        ("acceleration", "f8", 3),
        ("rate_change", "f8", 3),
        ("acceleration_change", "f8", 3),
        ("readings", "i8"),
        ("peak", "f8", 3),
        ("repeats", "i8", 3),
        # Sums over the open epoch.
        ("samples", "i8"),
        ("felt", "i8"),
        ("magnitude_sum", "f8"),
        ("rate_sum", "f8", 3),
        ("acceleration_sum", "f8", 3),
        ("slope_sum", "f8", 3),  # squared first differences of the rate
        ("bend_sum", "f8", 3),  # squared second differences
        ("vibration_sum", "f8"),
        ("speed_sum", "f8"),
        # Running means.
        ("age", "f8"),
        ("felt_age", "f8"),
        ("slope", "f8", 3),
        ("noise", "f8", 3),  # rad²/s², the variance of one reading's white noise
        ("vibration", "f8"),  # m²/s⁴, likewise
        ("speed", "f8"),  # rad/s
        ("magnitude", "f8"),  # m/s²
        ("gravity", "f8", (2, 3)),  # the mean acceleration in space, if rates are in rad/s and if they are in deg/s
        ("suspicion", "f8"),  # s for which the rates have looked like deg/s
    ]
)


@part
def note(log: Record, fault: int, count: int) -> None:
    log.counts[fault] += count
    log.last[fault] = log.time


@part
def take_rate(monitor: Record, rate: Vector) -> bool:
    """Keep a rate if it is usable."""
    monitor.samples += 1
    speed = norm(rate)
    if speed < 1e4:  # rates in deg/s count too
        monitor.speed_sum += speed
    if not speed < LARGEST_RATE:
        return False
    monitor.readings += 1
    change = add(rate, vector(monitor.rate), -1.0)
    for axis in range(3):
        if monitor.readings > 2:
            monitor.slope_sum[axis] += change[axis] ** 2
            monitor.bend_sum[axis] += (change[axis] - monitor.rate_change[axis]) ** 2
    store(monitor.rate_change, change)
    store(monitor.rate, rate)
    accumulate(monitor.rate_sum, rate, 1.0)
    return True


@part
def is_saturated(monitor: Record) -> bool:
    """Whether an axis of the latest rate is stuck at its highest value while another moves."""
    change, stuck = vector(monitor.rate_change), False
    for axis in range(3):
        size = abs(monitor.rate[axis])
        monitor.peak[axis] = max(monitor.peak[axis], size)
        at_peak = size > SMALLEST_RANGE and size > 0.999 * monitor.peak[axis]
        monitor.repeats[axis] = monitor.repeats[axis] + 1 if at_peak and change[axis] == 0 else 0
        # Coarse readings may repeat once or twice at the top of a smooth movement.
        stuck |= monitor.repeats[axis] > 2
    return stuck and dot(change, change) > 0


@part
def take_acceleration(monitor: Record, acceleration: Vector) -> bool:
    """Keep an acceleration if it is usable. Drivers send zeros when they have none."""
    magnitude = norm(acceleration)
    if not 0 < magnitude < LARGEST_ACCELERATION:
        return False
    change = add(acceleration, vector(monitor.acceleration), -1.0)
    bend = add(change, vector(monitor.acceleration_change), -1.0)
    monitor.felt += 1
    if monitor.felt > 2 or monitor.felt_age > 0.3:
        monitor.vibration_sum += dot(bend, bend) / 3
    monitor.magnitude_sum += magnitude
    store(monitor.acceleration_change, change)
    store(monitor.acceleration, acceleration)
    accumulate(monitor.acceleration_sum, acceleration, 1.0)
    return True


@part
def summarise(monitor: Record, log: Record, span: float) -> None:
    """Turn the epoch's sums into running means, and note what they say about the units."""
    monitor.age += span
    share, each = min(span / min(monitor.age, NOISE_MEMORY), 1.0), 1 / monitor.samples
    # White noise of variance σ² has first differences of variance 2σ², and second ones of 6σ².
    approach(monitor.slope, scale(vector(monitor.slope_sum), each / 2), share)
    approach(monitor.noise, scale(vector(monitor.bend_sum), each / 6), share)
    monitor.vibration += share * (monitor.vibration_sum * each / 6 - monitor.vibration)
    monitor.speed += span / min(monitor.age, GRAVITY_MEMORY) * (monitor.speed_sum * each - monitor.speed)

    if monitor.felt > 0:
        monitor.felt_age += span
        share = span / min(monitor.felt_age, GRAVITY_MEMORY)
        monitor.magnitude += share * (monitor.magnitude_sum / monitor.felt - monitor.magnitude)
        for unit in range(2):
            half = exponential(scale(vector(monitor.rate_sum), -0.5 * span * each * (math.pi / 180) ** unit))
            gravity = monitor.gravity[unit]
            store(gravity, rotate(half, vector(gravity)))
            approach(gravity, scale(vector(monitor.acceleration_sum), 1 / monitor.felt), share)
            store(gravity, rotate(half, vector(gravity)))
        _judge_acceleration(monitor, log)
    _judge_rates(monitor, log, span)

    monitor.samples = monitor.felt = 0
    monitor.magnitude_sum = monitor.vibration_sum = monitor.speed_sum = 0.0
    store(monitor.rate_sum, ZERO)
    store(monitor.acceleration_sum, ZERO)
    store(monitor.slope_sum, ZERO)
    store(monitor.bend_sum, ZERO)


@part
def _judge_acceleration(monitor: Record, log: Record) -> None:
    """Whatever the robot does, its mean acceleration in space is gravity's."""
    gravity = max(norm(vector(monitor.gravity[0])), norm(vector(monitor.gravity[1])))
    if 0.75 < gravity < 1.25 and monitor.magnitude < 1.6 * gravity:
        note(log, ACCELERATION_IN_G, monitor.samples)
    elif gravity < 0.4 * GRAVITY:
        note(log, NO_GRAVITY, monitor.samples)
    elif gravity > 5 * GRAVITY:
        note(log, ACCELERATION_TOO_LARGE, monitor.samples)


@part
def _judge_rates(monitor: Record, log: Record, span: float) -> None:
    """Rates in deg/s scatter gravity, are too fast, or are far too noisy beside the accelerometer."""
    as_given, as_degrees = norm(vector(monitor.gravity[0])), norm(vector(monitor.gravity[1]))
    scattered = as_degrees > 0.7 * monitor.magnitude and as_given < 0.6 * as_degrees
    noisy = True
    for axis in range(3):
        noise = monitor.noise[axis]
        white = noise > 0.7 * monitor.slope[axis]
        noisy &= white and noise > 0.03**2 and noise * span / monitor.samples > 0.003**2
        noisy &= noise > 0.5 * monitor.vibration
    if scattered or noisy or monitor.speed > 40:
        monitor.suspicion = min(monitor.suspicion + span, 3.0)
    else:
        monitor.suspicion = max(monitor.suspicion - span / 3, 0.0)
    if monitor.suspicion > 1.5:
        note(log, RATES_IN_DEGREES, monitor.samples)
    elif monitor.speed > 12 and monitor.age > GRAVITY_MEMORY:
        note(log, FAST_SPIN, monitor.samples)
