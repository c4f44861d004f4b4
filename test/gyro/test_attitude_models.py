"""The model file, the profile that a trainer measures, and training without ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from attitude_checks import errors, rows
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.simulation import ImuErrors, simulate
from dedrl_denoiser_node.training.profile import finish_model
from dedrl_denoiser_node.training.self_calibration import self_calibrate
from selfnoise_common.errors import ModelError, RecordingError
from selfnoise_common.model_file import ModelFile

UNCALIBRATED = ImuErrors.drawn(1, bias=0.03, matrix=0.02)


def test_a_saved_model_gives_the_same_output(tmp_path):
    model, imu = load_model("euroc"), simulate(seconds=3).imu
    model.save(tmp_path / "model")
    again = load_model(str(tmp_path / "model"))
    assert again.provenance == model.provenance
    np.testing.assert_array_equal(GyroDenoiser(again).process(imu).values, GyroDenoiser(model).process(imu).values)


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("calibration.gyro_bias", None, "lacks calibration.gyro_bias"),
        ("calibration.gyro_matrix", np.eye(4), "shape"),
        ("calibration.accel_bias", np.full(3, 1e9), "outside"),
        ("calibration.gyro_matrix", np.zeros((3, 3)), "far from the identity"),
        ("profile.bias_covariance", -1e-6 * np.eye(3), "no covariance"),
        ("network.layer_bias", np.zeros(2), "shape"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, name, tensor, cause):
    load_model("euroc").save(path := tmp_path / "model")
    file = ModelFile.load(path, "gyro")
    replace(file, tensors={key: x for key, x in (file.tensors | {name: tensor}).items() if x is not None}).save(path)
    with pytest.raises(ModelError, match=cause):
        load_model(str(path))


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(ModelError, match="euroc, tumvi"):
        load_model("eurok")


def test_the_simulated_readings_are_the_truths_derivatives():
    simulation = simulate(seconds=10, rest=0, errors=ImuErrors(np.zeros(3), gyro_noise=0, bias_walk=0, accel_noise=0))
    truth = Rotation.from_quat(simulation.truth.attitudes[:, [1, 2, 3, 0]])
    np.testing.assert_allclose((truth[:-2].inv() * truth[2:]).as_rotvec() / 0.01, simulation.imu.rates[1:-1], atol=1e-3)
    felt = truth[1:-1].apply(np.diff(simulation.truth.positions, 2, axis=0) / 0.005**2 + [0, 0, 9.80665], inverse=True)
    np.testing.assert_allclose(felt, simulation.imu.accelerations[1:-1], atol=0.02)


def test_the_profile_measures_noise_bias_spread_and_the_accelerometer():
    biases = np.outer([-1.3, -0.4, 0.5, 1.2], [0, 0.003, 0])
    sensor = ImuErrors(gyro_noise=6e-4, accel_bias=np.array([0.3, -0.2, 0.1]), accel_matrix=np.diag([1.02, 0.99, 1]))
    runs = [simulate(seconds=60, rate=50, errors=replace(sensor, gyro_bias=x), seed=i) for i, x in enumerate(biases)]
    model = finish_model(np.eye(3), np.zeros(3), None, [(run.imu, run.truth) for run in runs], {})
    assert model.profile.gyro_noise == pytest.approx(6e-4, rel=0.3)
    x, y, z = np.sqrt(np.diag(model.profile.bias_covariance))
    assert 0.003 < y < 0.006
    assert max(x, z) < y / 4
    felt = runs[0].imu.accelerations
    true = (felt - sensor.accel_bias) @ np.linalg.inv(sensor.accel_matrix)
    np.testing.assert_allclose(model.calibration.accelerations(felt), true, atol=0.04)


@pytest.mark.parametrize("rate", [10, 100])
def test_the_recipe_reveals_bias_scale_and_misalignment(rate):
    model, lines = self_calibrate([simulate("calibration", 120, rate, UNCALIBRATED).imu])
    calibration = model.calibration
    np.testing.assert_allclose(calibration.gyro_matrix @ UNCALIBRATED.gyro_matrix, np.eye(3), atol=0.002)
    np.testing.assert_allclose(calibration.rates(UNCALIBRATED.gyro_bias), 0, atol=3e-4)
    np.testing.assert_allclose(calibration.accelerations(UNCALIBRATED.accel_bias), 0, atol=0.02)
    assert not any(line.startswith("To improve") for line in lines)
    other = simulate(seconds=40, rate=100, errors=UNCALIBRATED, seed=5)
    assert errors(GyroDenoiser(model).process(other.imu).attitude, other).rms < 0.8


@pytest.mark.parametrize("scenario", ["rest", "circling"])
def test_what_the_motion_does_not_reveal_is_left_alone(scenario):
    model, lines = self_calibrate([simulate(scenario, 40, 50, UNCALIBRATED).imu])
    np.testing.assert_array_equal(model.calibration.gyro_matrix, np.eye(3))
    np.testing.assert_allclose(model.calibration.gyro_bias, UNCALIBRATED.gyro_bias, atol=1e-3)
    assert all(any(f"turns about {axis}" in line for line in lines) for axis in "xyz")


def test_too_little_data_is_refused():
    with pytest.raises(RecordingError, match="at least"):
        self_calibrate([rows(simulate(seconds=5).imu, slice(400))])
