"""A simulated robot, written out as the recordings that a user would make of a real one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dedrl_denoiser_node.simulation import ImuErrors, Simulation, simulate
from egonoise_node.evaluation import mix
from egonoise_node.simulation import simulate_robot
from selfnoise_cli.demo.voice import babble
from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.recordings.writers import write_sound
from selfnoise_common.samples import Scene

_IMU_HEADER = "#timestamp [ns],w_x [rad s^-1],w_y [rad s^-1],w_z [rad s^-1],a_x [m s^-2],a_y [m s^-2],a_z [m s^-2]"
_TRUTH_HEADER = "#timestamp [ns],p_x [m],p_y [m],p_z [m],q_w [],q_x [],q_y [],q_z []"
_SEED = 5
_SNR = -3.0  # dB
_CALIBRATION_SECONDS, _RUN_SECONDS = 60, 15


@dataclass(frozen=True)
class SimulatedRobot:
    calibration: Path  # the robot moving, with motion capture and nobody speaking
    run: Path  # another motion, while a voice speaks
    speech: Floats  # that voice alone


def write_imu(folder: Path, simulation: Simulation) -> None:
    """Readings and truth, in the ASL layout."""
    imu, truth = simulation.imu, simulation.truth
    _write_table(folder / "mav0/imu0", _IMU_HEADER, imu.stamps, np.hstack([imu.rates, imu.accelerations]))
    _write_table(folder / "mav0/mocap0", _TRUTH_HEADER, truth.stamps, np.hstack([truth.positions, truth.attitudes]))


def write_scene(folder: Path, scene: Scene) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_sound(folder / "audio.wav", [scene.sound])
    if motors := scene.motors:
        columns = [f"{name} [{unit}]" for name, unit in zip(motors.names, motors.units, strict=True)]
        table, header = np.column_stack([motors.times, motors.values]), ",".join(["time [s]", *columns])
        np.savetxt(folder / "motors.csv", table, "%.6f", ",", header=header, comments="")


def _write_table(folder: Path, header: str, stamps: Integers, values: Floats) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table = np.column_stack([stamps.astype(object), values])  # as objects, so that no stamp becomes a float
    np.savetxt(folder / "data.csv", table, ["%d"] + ["%.9g"] * values.shape[1], ",", header=header, comments="")


def record_robot(folder: Path) -> SimulatedRobot:
    calibration, run, errors = folder / "calibration", folder / "run", ImuErrors.drawn(_SEED)
    write_imu(calibration, simulate("handheld", _CALIBRATION_SECONDS, errors=errors, seed=1))
    write_scene(calibration, simulate_robot("arm", _CALIBRATION_SECONDS / 2, _SEED, take=0))
    write_imu(run, simulate("handheld", _RUN_SECONDS, errors=errors, seed=2))
    noise = simulate_robot("arm", _RUN_SECONDS, _SEED, take=1)
    mixture = mix(noise, babble(_RUN_SECONDS, noise.sound.rate), _SNR)
    write_scene(run, mixture.scene)
    return SimulatedRobot(calibration, run, mixture.speech)
