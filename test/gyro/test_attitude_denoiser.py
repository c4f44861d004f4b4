"""The streaming class on clean input."""

from dataclasses import replace

import numpy as np
import pytest
from attitude_checks import errors, perfect_model, rows
from scipy.spatial.transform import Rotation
from vqf import VQF

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.simulation import ImuErrors, simulate
from selfnoise_common.errors import RecordingError
from selfnoise_common.samples import ImuSamples

LARGE_BIAS = ImuErrors(gyro_bias=np.array([0.05, -0.06, 0.03]))


@pytest.mark.parametrize("open_loop", [False, True])
def test_steps_and_blocks_of_any_size_agree_exactly(open_loop):
    imu = simulate(seconds=8, rest=2).imu
    denoiser = GyroDenoiser(load_model("euroc"), GyroSettings(open_loop=open_loop))
    whole = denoiser.process(imu).values
    denoiser.reset()
    readings = zip(imu.stamps.tolist(), imu.rates.tolist(), imu.accelerations, strict=True)
    np.testing.assert_array_equal([denoiser.step(*reading).values for reading in readings], whole)
    denoiser.reset()
    blocks = np.split(np.arange(len(whole)), [0, 1, 8, 700])
    np.testing.assert_array_equal(np.concatenate([denoiser.process(rows(imu, x)).values for x in blocks]), whole)


def test_the_end_of_the_input_does_not_change_earlier_output():
    imu = simulate(seconds=10).imu
    changed = replace(imu, rates=imu.rates + (np.arange(2000) >= 1500)[:, None])
    first, second = (GyroDenoiser(load_model("euroc")).process(x).values for x in (imu, changed))
    np.testing.assert_array_equal(first[:1500], second[:1500])
    assert (first[1500] != second[1500]).any()


def test_open_loop_is_equation_3_from_gravity_with_real_time_steps():
    random = np.random.default_rng(0)
    imu = rows(simulate(seconds=10, rest=-3, errors=LARGE_BIAS).imu, np.cumsum(random.integers(1, 3, 900)))
    model = perfect_model(LARGE_BIAS)
    estimate = GyroDenoiser(model, GyroSettings(open_loop=True)).process(imu)
    np.testing.assert_allclose(estimate.rate, imu.rates - LARGE_BIAS.gyro_bias, atol=1e-12)
    attitudes = Rotation.from_quat(estimate.attitude[:, [1, 2, 3, 0]])
    np.testing.assert_allclose(attitudes[0].apply(imu.accelerations[0])[:2], 0, atol=1e-9)
    turns = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()
    np.testing.assert_allclose(turns, estimate.rate[1:] * np.diff(imu.stamps)[:, None] * 1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "scenario",
    [
        "rest",
        "slow_turn",
        "handheld",
        "fast_rotation",
        "fast_shaking",
        "vibration",
        "tapping",
        "accelerating",
        "circling",
    ],
)
def test_with_no_model_it_keeps_up_with_vqf_and_finds_no_fault(scenario):
    simulation = simulate(scenario, 65, 100, ImuErrors.drawn(7), seed=7)
    denoiser, imu = GyroDenoiser(), simulation.imu
    peer = VQF(0.01).updateBatch(imu.rates, imu.accelerations)["quat6D"]
    assert errors(denoiser.process(imu).attitude, simulation).rms < 1.1 * errors(peer, simulation).rms
    assert denoiser.findings(recent=False) == []


def test_a_large_bias_is_learned_and_leaves_the_rates():
    simulation = simulate(seconds=40, errors=LARGE_BIAS)
    denoiser = GyroDenoiser()
    estimate = denoiser.process(simulation.imu)
    assert errors(estimate.attitude, simulation).rms < 1.5
    np.testing.assert_allclose((estimate.rate - simulation.rates)[2000:].mean(axis=0), 0, atol=5e-4)
    np.testing.assert_allclose(denoiser.status().bias, LARGE_BIAS.gyro_bias, atol=1e-3)


@pytest.mark.parametrize(("rest", "bias"), [(5, [0.004, -0.006, 0.005]), (-5, [0.001, -0.001, 0.001])])
def test_a_slow_steady_turn_is_not_learned_as_bias(rest, bias):
    simulation = simulate("slow_turn", 60, 100, ImuErrors(gyro_bias=np.array(bias)), rest=rest)
    denoiser = GyroDenoiser()
    assert errors(denoiser.process(simulation.imu).attitude, simulation).rms < 4  # of a turn by 90°
    assert not denoiser.status().at_rest


def test_a_turn_that_was_taken_for_bias_is_unlearned_at_rest():
    imu = simulate("rest", 30, 100, ImuErrors(gyro_bias=np.array([0.004, 0.003, 0.0]))).imu
    imu.rates[:1000] += 0.02 * imu.accelerations.mean(axis=0) / 9.8
    np.testing.assert_allclose(GyroDenoiser().process(imu).rate[2000:].mean(axis=0), 0, atol=5e-4)


def test_a_bias_that_changes_is_followed():
    imu = simulate("rest", 40, 100).imu
    imu.rates[1000:] += [0.005, -0.004, 0.004]
    np.testing.assert_allclose(GyroDenoiser().process(imu).rate[3000:].mean(axis=0), 0, atol=5e-4)


def test_an_uncalibrated_imu_needs_no_model():
    simulation = simulate("fast_rotation", 60, 200, ImuErrors.drawn(2, matrix=0.03), seed=2)
    assert errors(GyroDenoiser().process(simulation.imu).attitude, simulation).tilt[6000:].mean() < 1.5


@pytest.mark.parametrize("open_loop", [False, True])
def test_covariances_are_positive_definite_and_cover_the_errors(open_loop):
    simulation = simulate(seconds=60, rate=100, errors=ImuErrors.drawn(3, 0.002, 0.001), seed=3)
    estimate = GyroDenoiser(settings=GyroSettings(open_loop=open_loop)).process(simulation.imu)
    for covariance in (estimate.attitude_covariance, estimate.rate_covariance):
        matrices = covariance.reshape(-1, 3, 3)
        np.testing.assert_array_equal(matrices, matrices.transpose(0, 2, 1))
        assert np.linalg.eigvalsh(matrices).min() > 0
    heading = estimate.attitude_covariance[:, 8]
    assert (np.diff(heading) >= 0).all()
    assert heading[-1] > 2 * heading[600]
    sigma = np.degrees(np.sqrt(estimate.attitude_covariance[:, ::4]))
    assert np.mean(np.abs(errors(estimate.attitude, simulation).vectors) < 3 * sigma) > 0.95
    assert 1 / 3 < np.std((estimate.rate - simulation.rates) / np.sqrt(estimate.rate_covariance[:, ::4])) < 1.2


@pytest.mark.parametrize("rate", [10, 50, 1000])
def test_a_model_stays_in_use_on_its_own_imu_at_any_rate(rate):
    simulation = simulate(seconds=30, rate=rate, errors=LARGE_BIAS)
    denoiser = GyroDenoiser(perfect_model(LARGE_BIAS))
    assert errors(denoiser.process(simulation.imu).attitude, simulation).rms < 1
    assert denoiser.status().model_in_use
    assert denoiser.status().sample_rate == pytest.approx(rate)
    assert denoiser.findings(recent=False) == []


@pytest.mark.parametrize("scenario", ["accelerating", "circling", "fast_rotation", "tapping"])
def test_hard_motion_does_not_discredit_a_right_model(scenario):
    denoiser = GyroDenoiser(perfect_model(LARGE_BIAS))
    denoiser.process(simulate(scenario, 70, 100, LARGE_BIAS, rest=0).imu)
    assert denoiser.findings(recent=False) == []


@pytest.mark.parametrize("other", [LARGE_BIAS, ImuErrors(gyro_matrix=np.diag([1.08, 0.93, 1.05]))])
def test_another_imus_model_is_dropped_and_reported(other):
    imu = simulate("fast_rotation", 40).imu
    denoiser = GyroDenoiser(perfect_model(other))
    np.testing.assert_array_equal(denoiser.process(imu).values[4000:], GyroDenoiser().process(imu).values[4000:])
    assert not denoiser.status().model_in_use
    assert [(finding.code, finding.fatal) for finding in denoiser.findings()] == [("wrong_model", False)]


def test_a_model_is_taken_up_in_a_posture_that_it_never_saw():
    model = perfect_model(LARGE_BIAS)
    denoiser = GyroDenoiser(replace(model, profile=replace(model.profile, posture=np.array([1, 0, 0, 0.8]))))
    imu = simulate(seconds=5, errors=LARGE_BIAS).imu
    denoiser.process(rows(imu, slice(10)))
    assert not denoiser.status().model_in_use
    denoiser.process(rows(imu, slice(10, None)))
    assert denoiser.status().model_in_use
    assert denoiser.findings(recent=False) == []


def test_switching_to_open_loop_goes_on_from_the_same_attitude():
    imu, denoiser = simulate(seconds=10, rest=1).imu, GyroDenoiser()
    before = denoiser.process(rows(imu, slice(1000))).attitude[-1]
    denoiser.configure(GyroSettings(open_loop=True))
    after = denoiser.process(rows(imu, slice(1000, None)))
    np.testing.assert_allclose(after.attitude[0], before, atol=0.01)
    np.testing.assert_array_equal(after.rate, imu.rates[1000:])


def test_misshapen_arrays_are_refused():
    with pytest.raises(RecordingError, match="must be"):
        GyroDenoiser().process(ImuSamples(np.arange(5), np.zeros((4, 3)), np.zeros((5, 3))))
