"""A simulated IMU: a motion, the sensor's errors, and the truth."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.attitude.geometry import GRAVITY
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SettingError
from selfnoise_common.samples import ImuSamples, Poses

START = 1_700_000_000 * 10**9  # ns
Motion = tuple[Floats, Floats]  # (N, 3) each: yaw, pitch and roll in rad, and the acceleration in the world in m/s²


@dataclass(frozen=True)
class ImuErrors:
    """reading = matrix @ truth + bias + noise. The default has a small bias and a consumer-grade IMU's noise."""

    gyro_bias: Floats = field(default_factory=lambda: np.array([0.004, -0.006, 0.005]))  # rad/s
    gyro_matrix: Floats = field(default_factory=lambda: np.eye(3))
    gyro_noise: float = 1.5e-4  # rad/s/√Hz
    bias_walk: float = 1e-5  # rad/s/√s
    accel_bias: Floats = field(default_factory=lambda: np.zeros(3))  # m/s²
    accel_matrix: Floats = field(default_factory=lambda: np.eye(3))
    accel_noise: float = 2e-3  # m/s²/√Hz

    @classmethod
    def drawn(cls, seed: int, bias: float = 0.005, matrix: float = 0.003) -> "ImuErrors":
        """A random IMU, whose gyro bias (rad/s) and matrices have the given standard deviations."""
        random = np.random.default_rng(seed)
        skew = random.normal(0, matrix, (3, 3))
        return cls(
            gyro_bias=random.normal(0, bias, 3),
            gyro_matrix=np.eye(3) + random.normal(0, matrix, (3, 3)),
            accel_bias=random.normal(0, 10 * matrix, 3),
            accel_matrix=np.eye(3) + (skew + skew.T) / 2,
        )


@dataclass(frozen=True)
class Simulation:
    imu: ImuSamples
    truth: Poses  # at the IMU's stamps
    rates: Floats  # (N, 3) rad/s, the true ones


def simulate(
    scenario: str = "handheld",
    seconds: float = 60.0,
    rate: float = 200.0,
    errors: ImuErrors | None = None,
    seed: int = 0,
    rest: float = 5.0,
) -> Simulation:
    """Play one of `SCENARIOS`. The robot stands still for the first `rest` seconds; below 0, it is already moving."""
    if scenario not in SCENARIOS:
        raise SettingError(f"the scenario must be one of {', '.join(SCENARIOS)}, not {scenario!r}")
    errors, count = errors or ImuErrors(), round(seconds * rate)
    # A real sensor filters before it samples, so each reading is the mean over a finer grid.
    fine = 2 * int(np.ceil(100 / rate))
    step = 1 / (rate * fine)
    times = (np.arange(count * fine + 1) - fine // 2) * step
    random = np.random.default_rng(seed)
    angles, acceleration = SCENARIOS[scenario](times - rest, random)
    attitudes = Rotation.from_euler("ZYX", angles)
    rates = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec().reshape(count, fine, 3).mean(axis=1) / step
    felt = attitudes.apply(acceleration + np.array([0, 0, GRAVITY]), inverse=True)
    felt = ((felt[:-1] + felt[1:]) / 2).reshape(count, fine, 3).mean(axis=1)
    positions = _integral(_integral(acceleration, times), times)

    noise = random.normal(size=(3, count, 3))
    bias = errors.gyro_bias + np.cumsum(noise[0], axis=0) * errors.bias_walk / np.sqrt(rate)
    stamps = START + np.round(np.arange(count) * 1e9 / rate).astype(np.int64)
    imu = ImuSamples(
        stamps,
        rates @ errors.gyro_matrix.T + bias + noise[1] * errors.gyro_noise * np.sqrt(rate),
        felt @ errors.accel_matrix.T + errors.accel_bias + noise[2] * errors.accel_noise * np.sqrt(rate),
    )
    middles = slice(fine // 2, count * fine, fine)
    return Simulation(imu, Poses(stamps, attitudes[middles].as_quat()[:, [3, 0, 1, 2]], positions[middles]), rates)


def _integral(values: Floats, times: Floats) -> Floats:
    return np.asarray(cumulative_trapezoid(values, times, axis=0, initial=0))


def _onset(times: Floats, seconds: float = 2.0) -> Floats:
    """Rise smoothly from 0 at time 0 to 1."""
    share = np.clip(times / seconds, 0, 1)
    return np.asarray(share**3 * (10 - 15 * share + 6 * share**2))


def _sway(times: Floats, random: np.random.Generator, sizes: tuple[float, ...], low: float, high: float) -> Floats:
    """(N, 3) sums of sines between `low` and `high` Hz, with the given RMS on each axis."""
    total = np.zeros((len(times), 3))
    for _ in range(5):
        frequencies = np.exp(random.uniform(np.log(low), np.log(high), 3))
        total += np.sin(2 * np.pi * (times[:, None] * frequencies + random.random(3)))
    return np.asarray(total * np.sqrt(2 / 5) * sizes * _onset(times)[:, None])


def _wander(times: Floats, random: np.random.Generator, sizes: tuple[float, ...], low: float, high: float) -> Floats:
    """The acceleration of a position that sways."""
    positions = _sway(times, random, sizes, low, high)
    return np.asarray(np.gradient(np.gradient(positions, times, axis=0, edge_order=2), times, axis=0, edge_order=2))


def _rest(times: Floats, random: np.random.Generator) -> Motion:
    return np.tile(random.normal(0, 0.1, 3), (len(times), 1)), np.zeros((len(times), 3))


def _slow_turn(times: Floats, random: np.random.Generator) -> Motion:
    angles, acceleration = _rest(times, random)
    angles[:, 0] += _integral(np.radians(1.5) * _onset(times), times)
    return angles, acceleration


def _handheld(times: Floats, random: np.random.Generator) -> Motion:
    angles = _sway(times, random, (1.5, 0.3, 0.3), 0.02, 0.2) + _sway(times, random, (0.1, 0.1, 0.1), 0.2, 1)
    return angles, _wander(times, random, (0.7, 0.7, 0.15), 0.03, 0.3) + _wander(times, random, (0.02,) * 3, 0.5, 2)


def _fast_rotation(times: Floats, random: np.random.Generator) -> Motion:
    return _sway(times, random, (1.5, 0.8, 1.2), 0.1, 0.8), _wander(times, random, (0.04,) * 3, 0.2, 1)


def _fast_shaking(times: Floats, random: np.random.Generator) -> Motion:
    return _sway(times, random, (0.1,) * 3, 0.2, 3), _wander(times, random, (0.05,) * 3, 1, 3)


def _vibration(times: Floats, random: np.random.Generator) -> Motion:
    angles = _sway(times, random, (0.5, 0.2, 0.2), 0.02, 0.2) + _sway(times, random, (3e-4,) * 3, 20, 80)
    return angles, _sway(times, random, (4.0,) * 3, 20, 80)


def _tapping(times: Floats, random: np.random.Generator) -> Motion:
    """Knocks of about 5 g, each of which leaves a false velocity, as it does in a sensor too slow for it."""
    angles, acceleration = _sway(times, random, (0.5, 0.2, 0.2), 0.02, 0.2), np.zeros((len(times), 3))
    for start in np.arange(1, times[-1], 1.3):
        during = slice(*np.searchsorted(times, [start, start + 0.3]))
        since = times[during, None] - start
        ring = np.exp(-since / 0.02) * np.sin(2 * np.pi * 40 * since)
        acceleration[during] += ring * random.normal(0, 30, 3)
        angles[during] += ring * random.normal(0, 0.003, 3)
    return angles, acceleration


def _drive(times: Floats, random: np.random.Generator, speed: Floats, turn_rate: Floats) -> Motion:
    angles = _sway(times, random, (0, 0.003, 0.003), 0.3, 2)
    angles[:, 0] = heading = _integral(turn_rate, times)
    velocity = speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading), np.zeros_like(heading)])
    return angles, np.gradient(velocity, times, axis=0) + _sway(times, random, (0.1, 0.1, 0.3), 2, 15)


def _accelerating(times: Floats, random: np.random.Generator) -> Motion:
    """A vehicle that gains 0.7 m/s² for a minute, and then cruises."""
    return _drive(times, random, _integral(0.7 * (_onset(times) - _onset(times - 60)), times), np.zeros_like(times))


def _circling(times: Floats, random: np.random.Generator) -> Motion:
    """A vehicle that reaches 10 m/s on a circle of 50 m radius."""
    speed = 10 * _onset(times, 8)
    return _drive(times, random, speed, speed / 50)


def _calibration(times: Floats, random: np.random.Generator) -> Motion:
    """The recipe for training without truth: by hand, onto each face in turn, with a pause on each."""
    pitch, roll = [(0, 1, 0)], [(0, 0, 1)]
    there = np.array(4 * roll + 4 * pitch + roll + 4 * pitch) * np.pi / 2
    turns = np.concatenate([there, -there[::-1]])
    moves, since = np.divmod(np.maximum(times, 0), 4.4)
    move = moves.astype(int) % len(turns)
    angles = (np.cumsum(turns, axis=0) - turns)[move] + turns[move] * _onset(since)[:, None]
    in_hand = np.sin(np.pi * np.minimum(since / 2, 1))[:, None] ** 4
    positions = in_hand * _sway(times, random, (0.05,) * 3, 0.2, 1)
    acceleration = np.gradient(np.gradient(positions, times, axis=0), times, axis=0)
    return angles + in_hand * _sway(times, random, (0.1,) * 3, 0.2, 1), acceleration


SCENARIOS: dict[str, Callable[[Floats, np.random.Generator], Motion]] = {
    "rest": _rest,
    "slow_turn": _slow_turn,
    "handheld": _handheld,
    "fast_rotation": _fast_rotation,
    "fast_shaking": _fast_shaking,
    "vibration": _vibration,
    "tapping": _tapping,
    "accelerating": _accelerating,
    "circling": _circling,
    "calibration": _calibration,
}
