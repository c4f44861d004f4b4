"""A robot whose sound is known in closed form, for the tests of the calibration and the noise model."""

import numpy as np

from selfnoise_common.samples import MotorSamples, Scene, Sound

SLOPE = 90.0  # Hz per rad/s
AMPLITUDES = 0.02 / np.sqrt(np.arange(1, 11))  # at 2 rad/s
HISS, IDLE = 0.004, 0.001  # RMS at 2 rad/s, and at rest


def speed(times, pace=1.0):
    return pace * (2 + 0.7 * np.sin(1.1 * times) + 0.4 * np.sin(2.7 * times + 1))


def sound_of(pitch, loudness, rate=16000, seed=0):
    phase = 2 * np.pi * np.cumsum(pitch) / rate
    lines = sum(a * np.sin(i * phase + i * i) for i, a in enumerate(AMPLITUDES, 1))
    hiss, idle = np.random.default_rng(seed).standard_normal((2, len(pitch))) * np.sqrt(rate / 16000)
    return Sound((loudness * (lines + HISS * hiss) + IDLE * idle).astype(np.float32), rate)


def arm(seconds=10.0, lag=0.05, rate=16000, pace=1.0, start=0.0, seed=0):
    """An `elbow` that sounds, and a silent `wrist`, both with 12-bit encoders at 100 Hz."""
    speeds = speed(start + np.arange(int(seconds * rate)) / rate - lag, pace)
    times = np.arange(-0.3, seconds, 0.01)
    elbow = np.cumsum(speed(start + times - 0.005, pace)) * 0.01
    tick = 2 * np.pi / 4096
    positions = np.round(np.column_stack([elbow, 0.5 * np.sin(3.9 * (start + times))]) / tick) * tick
    log = MotorSamples(("elbow", "wrist"), ("rad", "rad"), times, positions)
    return Scene(sound_of(SLOPE * speeds, speeds / 2, rate, seed), log)


def throttled(seconds=10.0, battery=1.0):
    """A `rotor` at 0.5 Hz per µs of pulse width above 1000 µs."""
    times, log_times = np.arange(int(seconds * 16000)) / 16000, np.arange(0, seconds, 0.02)
    log = MotorSamples(("rotor",), ("command",), log_times, 1300 + 100 * speed(log_times)[:, None])
    pitch = battery * 0.5 * (300 + 100 * speed(times))
    return Scene(sound_of(pitch, pitch / 250), log)
