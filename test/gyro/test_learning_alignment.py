from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.simulation import ImuErrors, simulate
from dedrl_denoiser_node.training.alignment import align
from selfnoise_common.errors import RecordingError
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import Poses

ERRORS = ImuErrors(gyro_bias=np.array([0.05, -0.03, 0.08]), gyro_matrix=np.diag([0.95, 1.08, 1.02]))


def rotations(poses):
    return Rotation.from_quat(poses.attitudes[:, [1, 2, 3, 0]])


def as_tracked(truth, late, mounting, noise=0.0, kept=1.0):
    """The truth as a tracker with another clock, another body frame and uneven samples reports it."""
    random = np.random.default_rng(0)
    jitter = Rotation.from_rotvec(random.normal(0, noise, (len(truth.stamps), 3)))
    attitudes = (rotations(truth) * jitter * mounting.inv()).as_quat()[:, [3, 0, 1, 2]]
    rows = random.random(len(truth.stamps)) < kept
    return Poses(truth.stamps[rows] + round(late * 1e9), attitudes[rows], truth.positions[rows])


@pytest.fixture(scope="module")
def moving():
    return simulate(seconds=30, errors=ERRORS)


@pytest.mark.parametrize(("seed", "late"), enumerate([0.0, 0.011, -0.137, 4.3, -1.6e9]))
def test_offset_and_mounting_are_found(moving, seed, late):
    mounting = Rotation.random(random_state=seed)
    tracked = as_tracked(moving.truth, late, mounting, noise=3e-4, kept=0.6)
    found = align(moving.imu, tracked)
    assert found.offset == pytest.approx(-late, abs=1e-3)
    assert (found.mounting * mounting.inv()).magnitude() < np.radians(0.2)
    assert (rotations(found.apply(tracked))[0].inv() * rotations(moving.truth)[0]).magnitude() < np.radians(0.3)


@pytest.mark.parametrize("rate", [10, 1000])
def test_any_rate(rate):
    run = simulate(seconds=20, rate=rate)
    assert align(run.imu, as_tracked(run.truth, 0.03, Rotation.identity())).offset == pytest.approx(-0.03, abs=2e-3)


def test_a_gyro_s_own_misalignment_is_reported_and_left_for_the_model(moving):
    tracked = as_tracked(moving.truth, 0, Rotation.from_euler("x", 0.8, degrees=True))
    found = align(moving.imu, tracked)
    assert found.angle == pytest.approx(0.8, abs=0.1)
    np.testing.assert_array_equal(found.apply(tracked).attitudes, tracked.attitudes)


def test_a_still_recording_is_left_alone():
    run = simulate("rest", seconds=20)
    found = align(run.imu, as_tracked(run.truth, 0, Rotation.identity(), noise=3e-3))
    assert (found.measured, found.offset, found.angle) == (False, 0, 0)


def test_truth_that_does_not_belong_is_refused(moving):
    with pytest.raises(RecordingError, match="same motion"):
        align(moving.imu, simulate(seconds=30, seed=1).truth)
    with pytest.raises(RecordingError, match="wrong sign"):
        align(replace(moving.imu, rates=moving.imu.rates * [1, -1, 1]), moving.truth)
    with pytest.raises(RecordingError, match="units"):
        align(replace(moving.imu, rates=np.degrees(moving.imu.rates)), moving.truth)


def test_real_truth(data):
    wheeled, flight = open_recording(data / "fetch/01_square.zip"), open_recording(data / "euroc/V1_02_medium.zip")
    late, aligned = align(wheeled.imu(), wheeled.truth()), align(flight.imu(), flight.truth())
    assert -0.011 < late.offset < -0.005
    assert abs(aligned.offset) < 1e-3
    assert not late.remounted
    assert not aligned.remounted
