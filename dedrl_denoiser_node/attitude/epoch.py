"""The work done ten times a second: filter each track, and choose the one to publish."""

from dedrl_denoiser_node.attitude import kalman, priors
from dedrl_denoiser_node.attitude.geometry import ZERO, Record, dot, normalised, quaternion, store, vector
from dedrl_denoiser_node.attitude.monitor import WRONG_MODEL, note, summarise
from dedrl_denoiser_node.attitude.rest import observe_rest
from dedrl_denoiser_node.attitude.run import FREE, MODEL, RIVAL, ROUGH, START_TILT
from dedrl_denoiser_node.attitude.track import STATES, VELOCITY, levelled_attitude
from selfnoise_common.jit import part

REJECTION = -7.0  # log odds at which a model is dropped
REFUSAL = -3.0  # or declared wrong, if it has yet to prove itself
ACCEPTANCE = 2.0  # and at which it is taken up
ROUGH_MISFIT = 1.2  # log ratios of mean square velocities
MODEL_MISFIT = 1.5


@part
def close_epoch(options: Record, log: Record, run: Record, monitor: Record, tracks: Record, beliefs: Record) -> None:
    span, samples, odds = run.span, monitor.samples, 0.0
    felt = run.numb < span / 2 and not options.gravity_removed
    summarise(monitor, log, span)
    # Vibration favours some axes, and averages out. Noise is on all, and adds up. A model knows its own.
    noise = min(vector(monitor.noise)) * span / samples
    for which in range(len(tracks)):
        track = tracks[which]
        kalman.predict(track, span, 0.0 if which == MODEL else noise, monitor.vibration)
        if run.numb > 0:
            kalman.doubt(track, 0.0, run.numb)
        if felt and run.blind == 0:
            kalman.watch_motion(track, span)
            if track.aligning == 0:
                kalman.observe_gravity(track, span)
            observe_rest(track, beliefs[which], span)
        if 0 < track.aligning < 1e-9:
            store(track.attitude, levelled_attitude(track))
            track.aligning = 0.0
            kalman.restart_navigation(track, span)
        size, evidence = priors.weigh(track, beliefs[which])
        if which == MODEL:
            odds = evidence - priors.weigh(track, beliefs[RIVAL])[1]
        priors.narrow(track, beliefs[which], size, STATES)
        priors.adopt(track, span)
        if options.open_loop and which == plain_track(tracks):
            _grow_plain_covariance(run, track, span)
        _open_epoch(track)
    _choose_track(run, tracks, odds)
    if run.rejected:
        note(log, WRONG_MODEL, samples)
    store(run.attitude, normalised(quaternion(run.attitude)))
    run.span = run.numb = 0.0


@part
def plain_track(tracks: Record) -> int:
    """The track whose calibration the open loop uses."""
    return MODEL if len(tracks) > MODEL else FREE


@part
def _choose_track(run: Record, tracks: Record, odds: float) -> None:
    """A wrong bias shows in the `odds`. A wrong scale shows as velocity that another track does without."""
    roughness = tracks[FREE].misfit - tracks[ROUGH].misfit
    if roughness > ROUGH_MISFIT:
        run.fallback = ROUGH
    elif roughness < 0:
        run.fallback = FREE
    if len(tracks) > MODEL:
        excess = tracks[MODEL].misfit - tracks[run.fallback].misfit
        if odds < (REJECTION if run.in_use == MODEL else REFUSAL) or excess > MODEL_MISFIT:
            run.rejected, run.in_use = 1, run.fallback
        elif odds > ACCEPTANCE and excess < MODEL_MISFIT / 3:
            run.rejected, run.in_use = 0, MODEL
    if run.in_use != MODEL:
        run.in_use = run.fallback


@part
def _open_epoch(track: Record) -> None:
    for axis in range(3):
        track.rate_sum[axis] = track.acceleration_sum[axis] = track.velocity_sum[axis] = 0.0
        track.start_velocity[axis] = track.errors[VELOCITY + axis]
        store(track.axes_sum[axis], ZERO)


@part
def _grow_plain_covariance(run: Record, track: Record, span: float) -> None:
    """The open loop's error is the first tilt's, the noise, and the bias integrated in space."""
    run.plain_variance += span * track.gyro_noise**2
    reach, least = run.plain_reach, run.plain_covariance[2, 2]
    for row in range(3):
        for column in range(3):
            reach[row, column] += track.axes_sum[row, column]
    for row in range(3):
        for column in range(row + 1):
            total = run.plain_variance + (START_TILT**2 if row < 2 else 0.0) if row == column else 0.0
            for axis in range(3):
                total += reach[row, axis] * dot(vector(run.plain_bias[axis]), vector(reach[column]))
            run.plain_covariance[row, column] = run.plain_covariance[column, row] = total
    run.plain_covariance[2, 2] = max(run.plain_covariance[2, 2], least)
