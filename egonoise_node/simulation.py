"""Simulated robots: the sound of their motors, and the log that they would send.

Every property of a robot is drawn at random from a wide range, so that a network trained on many of them meets few
surprises on a real one.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator
from scipy import fft
from scipy.ndimage import uniform_filter1d

from egonoise_node import stft
from selfnoise_common.arrays import Floats
from selfnoise_common.jit import kernel
from selfnoise_common.samples import MotorSamples, MotorUnit, Scene, Sound

Kind = Literal["arm", "drone"]

STEP = 32  # samples between the points at which speeds and levels are computed
CONTROL_RATE = stft.RATE / STEP
FREQUENCIES = np.arange(stft.BINS) * stft.BIN_WIDTH
_OCTAVES = np.log2(np.maximum(FREQUENCIES, 12) / 1000)
_LEVEL = 0.02  # RMS of a simulated recording


@dataclass(frozen=True)
class Simulation:
    """A scene with its truth, at each of the T frames of `stft`. Powers are expected values, without chance events."""

    scene: Scene
    ratios: dict[str, float]  # each motor's fundamental, in cycles per revolution
    line_frequencies: Floats  # (T, lines) frequency of every harmonic, Hz
    line_powers: Floats  # (T, lines) mean square of each
    broadband: Floats  # (T, BINS) in the units of `stft.power`


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, count: int, span: float) -> Floats:
    """A smooth random curve (count,) of about unit spread, which changes over `span` points."""
    knots = rng.standard_normal(int(count / span) + 3)
    curve = np.interp(np.arange(count) / span + rng.random(), np.arange(len(knots)), knots)
    return np.asarray(1.3 * uniform_filter1d(curve, max(int(span / 2), 1), mode="nearest"))


def random_colour(rng: Generator, spread: float) -> Floats:
    """A smooth amplitude response (BINS,), `spread` dB from flat."""
    decibels = np.interp(_OCTAVES, np.linspace(-6.4, 3, 64), wander(rng, 64, rng.uniform(4, 16)))
    return np.asarray(10 ** (spread * decibels / 20), np.float32)


def random_spectrum(rng: Generator) -> Floats:
    """An amplitude response (BINS,) of unit mean square: a band with slopes on either side, and resonances."""
    knee = rng.uniform(-3.5, 2)
    decibels = rng.uniform(-5, 1) * _OCTAVES - rng.uniform(0, 10) * np.maximum(_OCTAVES - knee, 0)
    decibels -= rng.uniform(0, 14) * np.maximum(rng.uniform(-5.5, min(knee + 1, 1)) - _OCTAVES, 0)
    for _ in range(rng.integers(0, 8)):
        decibels += rng.uniform(-6, 14) / (1 + ((_OCTAVES - rng.uniform(-3.5, 2.8)) / log_uniform(rng, 0.03, 0.5)) ** 2)
    decibels += rng.uniform(0, 3) * wander(rng, stft.BINS, rng.uniform(2, 10))
    response = 10 ** (decibels / 20) * random_colour(rng, 3)
    return np.asarray(response / np.sqrt(np.mean(response**2)))


def _coloured_noise(rng: Generator, response: Floats, count: int) -> Floats:
    size = fft.next_fast_len(count, real=True)
    white = rng.standard_normal(2 * (size // 2 + 1), np.float32).view(np.complex64)
    gains = np.interp(fft.rfftfreq(size, 1 / stft.RATE), FREQUENCIES, response * np.sqrt(size / 2))
    return np.asarray(fft.irfft(white * gains.astype(np.float32), size)[:count])


@kernel
def _add_lines(sound: Floats, frequencies: Floats, amplitudes: Floats, phases: Floats) -> None:
    """Add sinusoids whose frequencies and amplitudes (points, lines) are given every `STEP` samples."""
    real, imaginary = np.cos(phases), np.sin(phases)
    for point in range(len(frequencies) - 1):
        angles = frequencies[point] * np.float32(2 * np.pi / stft.RATE)
        cosine, sine = np.cos(angles), np.sin(angles)
        level, slope = amplitudes[point].copy(), (amplitudes[point + 1] - amplitudes[point]) / np.float32(STEP)
        for sample in range(point * STEP, (point + 1) * STEP):
            total = np.float32(0)
            for k in range(len(real)):
                x, y = real[k], imaginary[k]
                real[k], imaginary[k] = x * cosine[k] - y * sine[k], x * sine[k] + y * cosine[k]
                level[k] += slope[k]
                total += level[k] * x
            sound[sample] += total


def _joint_speed(rng: Generator, points: int, pace: float, rest: float) -> Floats:
    """Moves, waves and pauses of about `pace` seconds, with a peak speed near 1."""
    pieces, total, sign = [], 0, 1
    while total < points:
        u = np.linspace(0, 1, int(pace * log_uniform(rng, 0.5, 2) * CONTROL_RATE))
        shapes = (np.minimum(np.minimum(u, 1 - u) / rng.uniform(0.05, 0.4), 1), 16 * (u - u**2) ** 2, np.sin(np.pi * u))
        sign = -sign
        pieces.append(shapes[rng.integers(3)] * sign * rng.uniform(0.4, 1.3) * (rng.random() > rest))
        pieces.append(np.zeros(int(rng.exponential(0.2 * pace) * CONTROL_RATE)))
        total += len(pieces[-1]) + len(u)
    return np.roll(np.concatenate(pieces), -rng.integers(total))[:points]


def _speeds(kind: Kind, robot: Generator, take: Generator, points: int) -> list[Floats]:
    """Each motor's speed (points,), as a share of its usual one."""
    if kind == "arm":
        pace, rest = log_uniform(robot, 0.4, 3), robot.uniform(0, 0.5)
        return [_joint_speed(take, points, pace, rest) for _ in range(robot.integers(1, 6))]
    span, depth = log_uniform(robot, 0.4, 4) * CONTROL_RATE, log_uniform(robot, 0.01, 0.15)
    throttle = wander(take, points, span)
    if robot.random() < 0.35:
        hold = int(2 * span)
        throttle = uniform_filter1d(
            np.repeat(take.standard_normal(points // hold + 1), hold)[:points], robot.integers(2, 80)
        )
    steering, count = log_uniform(robot, 0.003, 0.05), robot.choice([1, 1, 2, 4, 4, 4, 6])
    return [
        np.exp(depth * throttle + steering * (robot.normal() + wander(take, points, span / 3))) for _ in range(count)
    ]


def _log(kind: Kind, robot: Generator, take: Generator, speeds: Floats) -> MotorSamples:
    """What a driver reports of speeds (M, points) in rad/s: early against the sound, at its own rate, and rounded."""
    clock = np.arange(speeds.shape[1]) / CONTROL_RATE - robot.uniform(0, 0.08)
    times = np.arange(0, clock[-1], 1 / robot.choice([30, 50, 100, 100] if kind == "arm" else [10, 20, 50]))
    names = tuple(f"{'joint' if kind == 'arm' else 'rotor'}{number + 1}" for number in range(len(speeds)))
    unit: MotorUnit = "rad" if kind == "arm" else "rpm"
    units = (unit,) * len(names)
    if kind == "arm":
        tick = 2 * np.pi / 2 ** robot.choice([12, 12, 16])
        angles = np.column_stack([np.interp(times, clock, np.cumsum(speed) / CONTROL_RATE) for speed in speeds])
        return MotorSamples(names, units, times, np.round(angles / tick) * tick)
    rpm = np.column_stack([np.interp(times, clock, speed) for speed in speeds]) * 60 / (2 * np.pi)
    rpm *= 1 + log_uniform(robot, 0.0005, 0.01) * take.standard_normal(rpm.shape)
    return MotorSamples(names, units, times, np.round(rpm))


def _chance_events(robot: Generator, take: Generator, count: int) -> Floats:
    """What no log foretells, at about unit level: knocks, steps, scrapes and gusts."""
    sound, points = np.zeros(count, np.float32), count // STEP
    for _ in range(robot.choice([0, 0, 1, 1, 2, 3])):
        envelope, decay = np.zeros(points), log_uniform(robot, 0.004, 0.15) * CONTROL_RATE
        if robot.random() < 0.6:
            shape = np.exp(-np.arange(int(5 * decay)) / decay) * log_uniform(robot, 0.5, 5) * (10 / decay) ** 0.25
            for start in take.integers(points, size=take.poisson(log_uniform(robot, 0.2, 6) * count / stft.RATE)):
                envelope[start : start + len(shape)] += shape[: points - start] * take.lognormal(-0.3, 0.6)
        else:
            envelope = np.exp(robot.uniform(0.4, 1.2) * wander(take, points, 15 * decay) - 1) * robot.uniform(0.2, 1.5)
        sound += _coloured_noise(take, random_spectrum(robot), count) * np.repeat(envelope, STEP)
    return sound


def simulate(kind: Kind, seconds: float, seed: int, take: int = 0) -> Simulation:
    """The robot numbered `seed`, in its motion numbered `take`."""
    robot, chance = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, take])
    length = round(seconds * stft.RATE)
    points = length // STEP + 2
    count = points * STEP
    centres = np.maximum((stft.frame_ends(length // stft.HOP) - stft.CENTRE_LAG) * CONTROL_RATE, 0).astype(int)
    speeds = _speeds(kind, robot, chance, points)
    usual = log_uniform(robot, 40, 700) if kind == "arm" else log_uniform(robot, 45, 500)
    blades = 1 if kind == "arm" else robot.choice([2, 2, 3])
    body, hiss = random_spectrum(robot), random_spectrum(robot)
    if robot.random() < 0.5:
        hiss = body * random_colour(robot, 4)
        hiss /= np.sqrt(np.mean(hiss**2))
    tonal, growth = (
        log_uniform(robot, 0.25, 5 if kind == "arm" else 16),
        robot.uniform(0.5, 1.5) if kind == "arm" else robot.uniform(1.5, 3),
    )
    jitter, flutter = log_uniform(robot, 0.0005, 0.012), robot.uniform(0.05, 0.5)
    top, roll_off = log_uniform(robot, 8, 60), robot.uniform(-0.2, 1)

    sound = np.zeros(count, np.float32)
    frequencies, line_powers = [], []

    def add_tone(fundamental: Floats, loudness: Floats, profile: Floats) -> None:
        lines = np.outer(fundamental, np.arange(1, len(profile) + 1)).astype(np.float32)
        bins = np.minimum(lines / stft.BIN_WIDTH + 0.5, stft.BINS - 1).astype(int)
        amplitudes = body[bins] * profile * (lines < 7800)
        amplitudes *= (loudness * np.sqrt(2 / (np.mean(amplitudes**2) * len(profile) + 1e-9)))[:, None]
        frequencies.append(lines[centres])
        line_powers.append(amplitudes[centres] ** 2 / 2)
        lines *= 1 + jitter * wander(chance, points, robot.uniform(8, 100))[:, None]
        swings = np.exp(flutter * (wander(chance, points * len(profile), robot.uniform(15, 150)) - flutter))
        if robot.random() < 0.4:  # an imbalance, or two sources that beat
            angles = 2 * np.pi * log_uniform(robot, 2, 30) / CONTROL_RATE * np.arange(points)
            amplitudes *= 1 + robot.uniform(0.1, 0.8) * np.sin(angles)[:, None]
        amplitudes *= swings.reshape(-1, points).T
        _add_lines(sound, lines, amplitudes.astype(np.float32), chance.uniform(0, 7, len(profile)).astype(np.float32))

    def add_hiss(response: Floats, loudness: Floats) -> Floats:
        swing = np.exp(robot.uniform(0, 0.25) * wander(chance, points, robot.uniform(10, 300)))
        sound[:] += _coloured_noise(chance, response, count) * np.repeat(loudness * swing, STEP)
        return np.outer(loudness[centres] ** 2, response**2).astype(np.float32)

    steady = np.full(points, log_uniform(robot, 0.05, 1.0 if kind == "arm" else 0.5))
    broadband = add_hiss(random_spectrum(robot), steady)
    rotors, pitches = np.zeros(points), []
    for speed in speeds:
        size = robot.lognormal(0, 0.5 if kind == "arm" else 0.25) / np.sqrt(len(speeds))
        loudness = np.abs(speed) ** growth * size
        pitch = usual * (robot.lognormal(0, 0.35) if kind == "arm" else 1)
        pitches.append(pitch)
        orders = np.arange(1, max(int(min(top * blades, 7800 / pitch, 64)), 1) + 1)
        profile = orders**-roll_off * robot.lognormal(0, 0.6, len(orders))
        profile[orders % blades != 0] *= log_uniform(robot, 0.03, 0.5)
        add_tone(np.abs(speed) * pitch, loudness * tonal, profile)
        if kind == "arm":
            broadband += add_hiss(hiss * random_colour(robot, 3), loudness)
        else:
            rotors += loudness**2
    if kind == "drone":
        broadband += add_hiss(hiss, np.sqrt(rotors))
    if robot.random() < 0.4:  # a fan, or mains hum
        add_tone(
            np.full(points, log_uniform(robot, 48, 900)), steady * log_uniform(robot, 0.2, 4), robot.lognormal(0, 1, 8)
        )
    sound += _chance_events(robot, chance, count) * sound.std() * log_uniform(robot, 0.1, 1.8 if kind == "arm" else 0.5)

    # The microphone's gain belongs to the robot, so it must not depend on how lively this take is.
    gain = _LEVEL / np.sqrt(1 + tonal**2 + steady[0] ** 2)
    turning = robot.uniform(0.8, 3, len(speeds)) if kind == "arm" else 2 * np.pi * np.array(pitches)  # usual, rad/s
    log = _log(kind, robot, chance, np.array(speeds) * turning[:, None])
    return Simulation(
        Scene(Sound(sound[:length] * np.float32(gain), stft.RATE), log),
        dict(zip(log.names, (2 * np.pi * np.array(pitches) / turning).tolist(), strict=True)),
        np.hstack(frequencies),
        np.hstack(line_powers) * gain**2,
        broadband * np.float32(gain**2),
    )


def simulate_robot(kind: Kind, seconds: float, seed: int, take: int = 0) -> Scene:
    """Noise and motor log of an arm or a drone. One `seed` is one robot, and `take` varies its motion."""
    return simulate(kind, seconds, seed, take).scene
