"""The steps of a calibration, in order."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from egonoise_node import nmf
from egonoise_node.motors import FrequencyMap, match_name, name_some
from egonoise_node.noise_model.robot import MAX_LAG, Motor, RobotSound
from egonoise_node.stft import HOP, RATE
from egonoise_node.training.calibration.frames import Frames, thin
from egonoise_node.training.calibration.frequency_maps import search_maps
from egonoise_node.training.calibration.levels import LevelFit, curves_of
from egonoise_node.training.calibration.loudness import explain_loudness
from egonoise_node.training.calibration.tracks import Tracks
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.errors import SettingError
from selfnoise_common.samples import Scene

_MOST_FRAMES, _STRETCH = 2400, 60
_RESIDUAL_ATOMS, _WHOLE_ATOMS = 8, 16
_LEAST_EXPLAINED = 0.15  # of the variance of the loudness
_LEAST_SPEED = 0.03  # rad/s; a joint that stays below it has only flickered
_CLIPPED = 0.001  # of the samples
_AUDIBLE, _LOUD = 0.03, 0.1  # of the noise power
_ECHOES = (0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_SHOWN = 30 * RATE // HOP  # frames

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Heard:
    """What the recordings showed of one motor."""

    speeds: tuple[float, float] | None  # the slowest and the fastest; None if it did not move
    share: float  # of the noise power
    harmonics: tuple[int, ...]  # the numbers i of those that stand out
    given: bool  # whether its ratio came from the user
    fundamentals: Floats  # Hz, from the log alone, in the frames of `Calibration.power`

    @property
    def audible(self) -> bool:
        return bool(self.harmonics) or self.share > _AUDIBLE


@dataclass(frozen=True)
class Calibration:
    """The robot's sound, and what the report and the figure show of how it was found."""

    robot: RobotSound
    duration: float  # s
    power: Floats  # (T, BINS) the start of the sound
    explained: float  # the share of the variance of the loudness that the log predicts
    heard: tuple[Heard, ...] = ()  # one for each of the robot's motors
    warnings: tuple[str, ...] = ()


def fit_frequency_maps(scenes: Sequence[Scene], ratios: Mapping[str, float]) -> tuple[dict[str, FrequencyMap], float]:
    """The maps of the motors whose lines are heard or whose ratio is given, strongest first, and the lag in s.

    The sound at time t belongs to the log at t − lag.
    """
    frames = Frames(scenes)
    return _find_maps(frames, _match_ratios(frames, ratios))[:2]


def _match_ratios(frames: Frames, ratios: Mapping[str, float]) -> dict[str, float]:
    matched = {match_name(name, frames.names): ratio for name, ratio in ratios.items()}
    for name in matched:
        if name not in frames.names:
            known = f"has only {name_some(frames.names)}" if frames.names else "has no motor data"
            raise SettingError(f"a ratio is given for {name!r}, but the recording {known}")
        if name in frames.throttles:
            raise SettingError(f"a ratio needs a speed, but {name!r} is logged as a command: leave its ratio out")
    return matched


def _find_maps(frames: Frames, ratios: Mapping[str, float]) -> tuple[dict[str, FrequencyMap], float, float]:
    """The maps, the lag, and how much of the loudness the log explains."""
    if not frames.names:
        return {}, 0.0, 0.0
    lag, explained = explain_loudness(frames)
    maps, lag = search_maps(frames, ratios, lag if explained > _LEAST_EXPLAINED else None)
    return maps, float(np.clip(lag, -MAX_LAG, MAX_LAG)), explained


def calibrate(scenes: Sequence[Scene], ratios: Mapping[str, float]) -> Calibration:
    """Learn the sound of one robot from `scenes` that hold its noise alone, with or without a motor log."""
    frames = Frames(scenes)
    ratios = _match_ratios(frames, ratios)
    maps, lag, explained = _find_maps(frames, ratios)
    sample = frames.power[thin(len(frames.power), _MOST_FRAMES // 2)]
    dictionary = nmf.learn_dictionary(sample, _WHOLE_ATOMS, iterations=30)[1]
    robot = RobotSound.without_motors(frames.power.mean(axis=0) * np.float32(frames.scale), dictionary)
    calibration = Calibration(robot, frames.duration, frames.power[:_SHOWN], explained)
    if maps or explained > _LEAST_EXPLAINED:
        calibration = _add_motors(calibration, frames, maps, lag, ratios)
    calibration = replace(calibration, warnings=(*_faults(scenes), *_doubts(calibration, frames)))
    for warning in calibration.warnings:
        _log.warning("%s", warning)
    return calibration


def _faults(scenes: Sequence[Scene]) -> list[str]:
    sounds, faults = [scene.sound.samples for scene in scenes], []
    if invalid := sum(int(np.count_nonzero(~np.isfinite(sound))) for sound in sounds):
        faults.append(f"{invalid} samples of the sound are not numbers, and the stretches around them are left out")
    flat_tops = (np.abs(np.abs(sound[1:]) - 0.995) < 0.006 for sound in sounds)
    clipped = sum(np.count_nonzero(top & (s[1:] == s[:-1])) for top, s in zip(flat_tops, sounds, strict=True))
    if clipped > _CLIPPED * sum(map(len, sounds)):
        faults.append("the sound is clipped, which adds lines that the robot does not make: record at a lower gain")
    return faults


def _doubts(calibration: Calibration, frames: Frames) -> list[str]:
    if not frames.names:
        return []
    outcome = "so the model uses the sound alone"
    if not calibration.robot.motors:
        if np.isnan(frames.motion(0.0, thin(len(frames.power), _MOST_FRAMES))[:, :, 0]).all():
            return [f"the motor log does not explain the sound: its times lie outside the sound's, {outcome}"]
        advice = "check that both come from one run, on one clock, with the robot moving at varied speeds"
        return [f"the motor log does not explain the sound, {outcome}: {advice}"]
    pairs = zip(frames.names, calibration.heard, strict=True)
    if unheard := [name for name, heard in pairs if heard.given and heard.share > _LOUD and not heard.harmonics]:
        return [f"the given ratio does not explain the sound of {name_some(unheard)}: no harmonics are heard there"]
    return []


def _speed_range(speeds: Floats, throttle: bool) -> tuple[float, float] | None:
    moving = speeds[speeds > (0 if throttle else _LEAST_SPEED)]
    return (float(np.quantile(moving, 0.02)), float(np.quantile(moving, 0.98))) if len(moving) >= 8 else None


def _describe_motors(frames: Frames, maps: Mapping[str, FrequencyMap], tops: Mapping[str, float]) -> list[Motor]:
    motors = []
    for name in frames.names:
        throttle, line = name in frames.throttles, maps.get(name, FrequencyMap(0.0))
        # A motor that barely moved is measured against the speeds of the others.
        peers = [top for other, top in tops.items() if (other in frames.throttles) == throttle]
        top = max(tops.get(name, 0.0), float(np.median(peers or [1.0])))
        motors.append(Motor(name, throttle, top, float(line.slope), float(line.offset)))
    return motors


def _add_motors(
    calibration: Calibration, frames: Frames, maps: Mapping[str, FrequencyMap], lag: float, given: Collection[str]
) -> Calibration:
    motion = frames.motion(lag, causal=True)
    covered = np.flatnonzero(np.isfinite(motion[:, :, 0]).any(axis=1))
    if len(covered) < 16:
        return calibration
    chosen = _stretches(covered)
    ranges = {name: _speed_range(motion[:, m, 0], name in frames.throttles) for m, name in enumerate(frames.names)}
    motors = _describe_motors(frames, maps, {name: speeds[1] for name, speeds in ranges.items() if speeds})
    power = frames.power[chosen]
    fit = LevelFit(power, curves_of(motors, motion[chosen]), Tracks(motors, motion[chosen], power))
    fit.iterate(6, alike=True)
    fit.iterate(4)
    fit.drop_unheard()
    fit.iterate(8)

    echo, model = _fit_echo(power, fit.driven(fit.line_levels()) * fit.response, fit.idle)
    # With the model turned down a little, the atoms learn where the noise varies most around it.
    residual = nmf.learn_dictionary(power[::2], _RESIDUAL_ATOMS, iterations=20, explained=0.7 * model[::2])[1]
    shares, lines_heard = fit.shares(), fit.heard()
    if not (lines_heard.any() or given or calibration.explained > _LEAST_EXPLAINED):
        return calibration
    # A map whose lines the fit does not bear out is dropped. A throttle's also says where it stops, so it stays.
    kept = [bool(lines_heard[m].any()) or motor.name in given or motor.throttle for m, motor in enumerate(motors)]
    motors = [motor if keep else replace(motor, slope=0.0) for motor, keep in zip(fit.tracks.motors, kept, strict=True)]
    scale = np.float32(frames.scale)
    robot = replace(
        calibration.robot,
        motors=tuple(motors),
        lag=lag,
        echo=echo,
        idle=fit.idle * scale,
        response=fit.response,
        motor_spectra=fit.spectra * scale,
        line_levels=fit.levels * scale * np.array(kept)[:, None, None],
        residual_dictionary=residual,
    )
    heard = tuple(
        Heard(
            ranges[motor.name],
            float(shares[m]),
            tuple(int(i) + 1 for i in np.flatnonzero(lines_heard[m])),
            motor.name in given,
            motor.frequency_map(motion[:_SHOWN, m, 0]),
        )
        for m, motor in enumerate(motors)
    )
    return replace(calibration, robot=robot, heard=heard)


def _stretches(frames: Integers) -> Integers:
    """Every second one of `frames`; of a long recording, evenly spread stretches of those."""
    frames = frames[::2]
    stretches = np.arange(len(frames)) // _STRETCH
    kept = np.linspace(0, stretches[-1], _MOST_FRAMES // _STRETCH).round()
    return frames[np.isin(stretches, kept)]


def _fit_echo(power: Floats, driven: Floats, idle: Floats) -> tuple[float, Floats]:
    """The best `RobotSound.echo`, and the whole model (T, BINS) with it, from every second frame."""

    def model(echo: float, bins: slice) -> Floats:
        carried = echo / (2 - echo)  # delays the power as much over these longer steps
        start = carried * driven[:1, bins]
        echoed: Floats = lfilter([1 - carried], [1, -carried], driven[:, bins], axis=0, zi=start)[0] + idle[bins]
        return echoed.astype(np.float32)

    some = slice(2, None, 8)
    echo = min(_ECHOES, key=lambda echo: nmf.divergence(power[:, some], model(echo, some)))
    return echo, model(echo, slice(None))
