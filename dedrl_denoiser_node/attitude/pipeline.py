"""The loop that takes readings through the clock, the monitor, the network and the tracks."""

import math

from dedrl_denoiser_node.attitude import kalman
from dedrl_denoiser_node.attitude.clock import LONGEST_BRIDGE, jumps_back, tick
from dedrl_denoiser_node.attitude.epoch import close_epoch, plain_track
from dedrl_denoiser_node.attitude.geometry import (
    GRAVITY,
    ZERO,
    Quaternion,
    Record,
    Vector,
    add,
    dot,
    exponential,
    from_gravity,
    multiply,
    norm,
    quaternion,
    scale,
    store,
    vector,
)
from dedrl_denoiser_node.attitude.monitor import (
    BAD_ACCELERATIONS,
    BAD_RATES,
    BAD_STAMPS,
    GAPS,
    LOST_SAMPLES,
    NO_STAMPS,
    SATURATED,
    is_saturated,
    note,
    take_acceleration,
    take_rate,
)
from dedrl_denoiser_node.attitude.run import FREE, MODEL, START_TILT
from dedrl_denoiser_node.attitude.track import (
    EPOCH,
    calibrated_rate,
    integrate,
    levelled_attitude,
    published_attitude,
)
from dedrl_denoiser_node.network import advance, memory
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.jit import kernel, part

# The columns of the output.
RATE, ACCELERATION, ATTITUDE, ATTITUDE_COVARIANCE, RATE_COVARIANCE, COLUMNS = 0, 3, 6, 10, 19, 28
LOCAL_SHARE = 0.25  # of the network's local correction: on unseen runs, the filter does worse with more
UNSEEN_RATE = 0.3  # rad/s that a robot may turn at during a gap, beyond its recent rate


@kernel
def run_samples(
    stamps: Integers,
    rates: Floats,
    accelerations: Floats,
    out: Floats,
    all_options: Record,
    logs: Record,
    runs: Record,
    clocks: Record,
    monitors: Record,
    tracks: Record,
    all_priors: Record,
    stream: Floats,
) -> int:
    """Fill `out`, and return how many samples were taken: fewer than all if time jumps back at the next."""
    options, log, run, clock, monitor = all_options[0], logs[0], runs[0], clocks[0], monitors[0]
    for index in range(len(stamps)):
        rate = scale((rates[index, 0], rates[index, 1], rates[index, 2]), options.rate_unit)
        reading = accelerations[index, 0], accelerations[index, 1], accelerations[index, 2]
        if options.constant_dt > 0:
            clock.step, clock.period = options.constant_dt if clock.samples else 0.0, options.constant_dt
            clock.samples += 1
            clock.lost = clock.gap = 0.0
        elif not _follow_stamp(run, clock, log, stamps[index], rate):
            return index
        step = clock.step
        log.samples += 1
        log.time += step

        turning = _screen_rate(run, clock, monitor, log, rate)
        felt = take_acceleration(monitor, scale(reading, options.acceleration_unit))
        if not felt:
            note(log, BAD_ACCELERATIONS, 1)
            run.numb += step
        felt = felt and not options.gravity_removed
        rate, acceleration = vector(monitor.rate), vector(monitor.acceleration)
        advance(stream, step if run.levelled else 0.0, monitor.rate, monitor.acceleration)
        # What the network remembers of this run's bias is the filter's prior, so that they do not both remove it.
        remembered = memory(stream)
        local = scale(add(vector(stream), remembered, -1.0), LOCAL_SHARE)
        for which in range(len(tracks)):
            calibrated = calibrated_rate(tracks[which], rate, local if which == MODEL else ZERO)
            integrate(tracks[which], step if turning else 0.0, calibrated, acceleration, felt)
        if felt and not run.levelled:
            _level(run, tracks, acceleration)
        run.span += step
        if run.span >= EPOCH:
            store(all_priors[plain_track(tracks)].centre, scale(remembered, -1.0))
            close_epoch(options, log, run, monitor, tracks, all_priors)
        if run.doubt > 0 and run.blind == 0:
            _spread_doubt(run, tracks)

        if options.open_loop:
            track = tracks[plain_track(tracks)]
            rate = calibrated_rate(track, rate, vector(stream))
            attitude = multiply(quaternion(run.attitude), exponential(scale(rate, step if turning else 0.0)))
        else:
            track = tracks[run.in_use]
            rate = add(vector(track.rate), vector(track.repayment), 1.0 if run.in_use == MODEL else 0.0)
            attitude = published_attitude(track)
        store(run.attitude, attitude)
        _write(out, index, options, run, monitor, track, rate, attitude)
    return len(stamps)


@part
def _follow_stamp(run: Record, clock: Record, log: Record, stamp: int, rate: Vector) -> bool:
    """Advance the clock, unless a new run starts here."""
    # A zero usually means no stamp, but a looping recording may start at zero.
    looped = stamp == 0 and clock.newest > 0 and rate == vector(run.first)
    if looped or jumps_back(clock, stamp):
        return False
    if clock.samples == 0:
        store(run.first, rate if stamp == 0 else (math.nan, 0.0, 0.0))
    if not tick(clock, stamp):
        note(log, NO_STAMPS if clock.measured == 0 and clock.unstamped > 20 else BAD_STAMPS, 1)
    if clock.lost > 0:
        note(log, LOST_SAMPLES, int(min(clock.lost / clock.period + 0.5, 1e9)))
    if clock.gap > 0:
        note(log, GAPS, 1)
    return True


@part
def _screen_rate(run: Record, clock: Record, monitor: Record, log: Record, rate: Vector) -> bool:
    """Count what may have been missed, and return whether the monitor's latest rate can be integrated."""
    step, gap = clock.step, clock.gap
    if not take_rate(monitor, rate):
        note(log, BAD_RATES, 1)
        run.blind += step + 1e-12
        if run.blind > LONGEST_BRIDGE + clock.period:
            gap += step
        else:
            run.doubt += step * (norm(vector(monitor.rate_change)) + 1e-3)
    elif is_saturated(monitor):
        note(log, SATURATED, 1)
        run.blind = 1e-12
        run.doubt += 0.3 * step * norm(rate)
    else:
        run.blind = 0.0
    if clock.lost > 0:
        run.doubt += (clock.lost - clock.gap) * (0.3 * norm(vector(monitor.rate_change)) + 1e-3)
    if gap > 0:
        run.doubt += gap * (UNSEEN_RATE + max(monitor.speed, norm(vector(monitor.rate))))
        run.unseen += gap
    run.doubt = min(run.doubt, math.pi)
    return bool(monitor.readings > 0 and run.blind <= LONGEST_BRIDGE + clock.period)


@part
def _level(run: Record, tracks: Record, acceleration: Vector) -> None:
    """Start from gravity, at the first usable acceleration."""
    run.levelled = 1
    # A model that has never seen the IMU this way up must first prove that it belongs to it.
    if dot(acceleration, vector(run.posture)) < run.posture[3] * norm(acceleration):
        run.in_use = FREE
    for track in tracks:
        store(track.attitude, from_gravity(vector(track.acceleration)))
        store(run.attitude, quaternion(track.attitude))
        kalman.start_alignment(track)
        store(track.gravity_sum, (0.0, 0.0, 1e-4 * GRAVITY))


@part
def _spread_doubt(run: Record, tracks: Record) -> None:
    for track in tracks:
        store(track.attitude, levelled_attitude(track))
        store(track.gravity_sum, ZERO)
        kalman.doubt(track, run.doubt, run.unseen)
    run.plain_variance += run.doubt**2
    for axis in range(3):
        run.plain_covariance[axis, axis] += run.doubt**2
    run.doubt = run.unseen = 0.0


@part
def _write(
    out: Floats,
    index: int,
    options: Record,
    run: Record,
    monitor: Record,
    track: Record,
    rate: Vector,
    attitude: Quaternion,
) -> None:
    attitude_covariance = run.plain_covariance if options.open_loop else track.attitude_covariance
    bias_covariance = run.plain_bias if options.open_loop else track.bias_covariance
    acceleration = monitor.acceleration if options.gravity_removed else track.acceleration
    unsure = START_TILT**2 if track.aligning > 0 else 0.0
    for column in range(4):
        out[index, ATTITUDE + column] = attitude[column]
    for row in range(3):
        out[index, RATE + row] = rate[row]
        out[index, ACCELERATION + row] = acceleration[row]
        for column in range(3):
            out[index, ATTITUDE_COVARIANCE + 3 * row + column] = attitude_covariance[row, column]
            out[index, RATE_COVARIANCE + 3 * row + column] = bias_covariance[row, column]
        out[index, ATTITUDE_COVARIANCE + 4 * row] += run.doubt**2 + (unsure if row < 2 else 0.0)
        out[index, RATE_COVARIANCE + 4 * row] += monitor.noise[row] + track.matrix_variance * dot(rate, rate)
