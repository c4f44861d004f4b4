"""The streaming class on what real drivers send."""

from dataclasses import replace

import numpy as np
import pytest
from attitude_checks import errors, rows
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.simulation import ImuErrors, simulate
from selfnoise_common.samples import ImuSamples

COUNT = 6000
INDEX = np.arange(COUNT)
PERIOD = 5_000_000


@pytest.fixture(scope="module")
def simulation():
    return simulate(seconds=30)


def run(imu, **settings):
    denoiser = GyroDenoiser(settings=GyroSettings(**settings))
    estimate = denoiser.process(imu)
    return estimate, {finding.code: finding for finding in denoiser.findings(recent=False)}


@pytest.mark.parametrize("from_zero", [False, True])
def test_a_looping_recording_gives_the_same_result_each_pass(simulation, from_zero):
    imu = replace(simulation.imu, stamps=simulation.imu.stamps - from_zero * simulation.imu.stamps[0])
    denoiser = GyroDenoiser(load_model("euroc"))
    first, second = np.split(denoiser.process(rows(imu, np.tile(INDEX, 2))).values, 2)
    np.testing.assert_array_equal(first, second)
    assert denoiser.status().faults["restarts"] == 1


@pytest.mark.parametrize("open_loop", [False, True])
@pytest.mark.parametrize("jump", [1, 3600, 10**9])
def test_no_rotation_is_invented_when_time_jumps_ahead(simulation, jump, open_loop):
    stamps = simulation.imu.stamps + (INDEX >= 3000) * jump * 10**9
    estimate, findings = run(replace(simulation.imu, stamps=stamps), open_loop=open_loop)
    assert abs(np.diff(errors(estimate.attitude, simulation).vectors[[2999, 3000], 2])) < 1
    assert estimate.attitude_covariance[3000, 8] > estimate.attitude_covariance[2999, 8] + 0.05
    assert "gaps" in findings


def test_the_tilt_is_found_again_after_a_gap(simulation):
    kept = np.r_[:2000, 3000:COUNT]
    estimate, findings = run(rows(simulation.imu, kept))
    assert errors(estimate.attitude, simulation, kept).tilt[3000:].max() < 2
    assert "about 1000" in findings["lost_samples"].message


def test_a_few_lost_samples_are_bridged_and_reported(simulation):
    kept = np.flatnonzero(np.random.default_rng(0).random(COUNT) > 0.05)
    estimate, findings = run(rows(simulation.imu, kept))
    assert errors(estimate.attitude, simulation, kept).rms < 0.7
    assert set(findings) == {"lost_samples"}


STAMP_FAULTS = {
    "some zero": lambda stamps: np.where(INDEX % 50 == 49, 0, stamps),
    "some zero, from zero": lambda stamps: np.where(INDEX % 50 == 49, 0, stamps - stamps[0]),
    "zero at first": lambda stamps: np.where(INDEX < 10, 0, stamps),
    "zero for a while": lambda stamps: np.where(INDEX // 400 == 6, 0, stamps),
    "stuck for a while": lambda stamps: np.where(INDEX // 400 == 6, stamps[2400], stamps),
    "repeated in pairs": lambda stamps: stamps[INDEX // 2 * 2],
    "from a coarse clock": lambda stamps: stamps[INDEX // 20 * 20],
    "in bursts": lambda stamps: stamps[INDEX // 4 * 4] + INDEX % 4 * 20_000,
    "jittery": lambda stamps: stamps + np.random.default_rng(0).normal(0, 0.6 * PERIOD, COUNT).astype(int),
    "swapped": lambda stamps: stamps[np.where(INDEX % 40 < 38, INDEX, INDEX ^ 1)],
}


@pytest.mark.parametrize("fault", STAMP_FAULTS)
def test_bad_stamps_get_a_sensible_step(simulation, fault):
    estimate, findings = run(replace(simulation.imu, stamps=STAMP_FAULTS[fault](simulation.imu.stamps)))
    assert errors(estimate.attitude, simulation).rms < 1
    assert not {"restarts", "gaps"} & set(findings)


@pytest.mark.parametrize("stamp", [0, 10**18])
def test_stamps_that_never_advance_name_the_setting_that_mends_them(simulation, stamp):
    imu = replace(simulation.imu, stamps=np.full(COUNT, stamp))
    estimate, findings = run(imu)
    assert np.ptp(estimate.attitude[3000:], axis=0).max() > 0.1
    assert "constant_dt" in findings["no_stamps"].message
    estimate, findings = run(imu, constant_dt=0.005)
    assert errors(estimate.attitude, simulation).rms < 0.7
    assert not findings


def test_a_stream_that_slows_down_is_followed(simulation):
    kept = np.r_[:600, 600:COUNT:20]
    estimate, _ = run(rows(simulation.imu, kept))
    assert errors(estimate.attitude, simulation, kept).rms < 4


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
@pytest.mark.parametrize("sensor", ["rates", "accelerations"])
def test_values_that_are_not_numbers_are_left_out(simulation, sensor, bad):
    values = getattr(simulation.imu, sensor).copy()
    values[[0, 1, 2000, 2001, 2002, 4000], 1] = bad
    estimate, findings = run(replace(simulation.imu, **{sensor: values}))
    assert np.isfinite(estimate.values).all()
    assert errors(estimate.attitude[2:], simulation, slice(2, None)).rms < 0.7
    assert set(findings) == {f"bad_{sensor}"}


@pytest.mark.parametrize("silent", [slice(0, 300), slice(2000, 3000)])
def test_zero_acceleration_is_left_out(simulation, silent):
    accelerations = simulation.imu.accelerations.copy()
    accelerations[silent] = 0
    estimate, findings = run(replace(simulation.imu, accelerations=accelerations))
    assert errors(estimate.attitude, simulation).tilt[300:].max() < 1.5
    assert set(findings) == {"bad_accelerations"}


def test_the_tilt_recovers_at_once_from_a_saturated_gyro():
    imu = simulate("rest", 10).imu
    turn = np.where(np.arange(2000) // 40 == 25, 8.0, 0)
    angles = np.cumsum(turn) * 0.005
    felt = Rotation.from_rotvec(np.outer(angles, [-1, 0, 0])).apply(imu.accelerations)
    rates = np.clip(imu.rates + np.outer(turn, [1, 0, 0]), -4.36, 4.36)
    estimate, findings = run(ImuSamples(imu.stamps, rates, felt))
    ups = Rotation.from_quat(estimate.attitude[:, [1, 2, 3, 0]]).apply(felt)
    assert np.abs(ups[1060:, :2].mean(axis=0)).max() < 0.05
    assert np.abs(ups[1060:, :2]).max() < 0.2
    assert estimate.attitude_covariance[1060, 8] > 0.05
    assert set(findings) == {"saturated"}


def test_findings_pass_when_the_input_recovers(simulation):
    rates, denoiser = simulation.imu.rates.copy(), GyroDenoiser()
    rates[1000] = np.nan
    denoiser.process(rows(replace(simulation.imu, rates=rates), slice(1100)))
    assert [finding.code for finding in denoiser.findings()] == ["bad_rates"]
    denoiser.process(rows(simulation.imu, slice(1100, None)))
    assert denoiser.findings() == []


def test_acceleration_in_g_is_an_error_that_its_setting_mends(simulation):
    imu = replace(simulation.imu, accelerations=simulation.imu.accelerations / 9.80665)
    finding = run(imu)[1]["acceleration_in_g"]
    assert finding.fatal
    assert "acceleration_unit" in finding.message
    np.testing.assert_allclose(run(imu, acceleration_unit="g")[0].attitude, run(simulation.imu)[0].attitude, atol=1e-6)


@pytest.mark.parametrize("scenario", ["rest", "handheld", "fast_shaking", "circling"])
def test_acceleration_without_gravity_is_an_error_that_its_setting_mends(scenario):
    simulation = simulate(scenario, 30, 100, ImuErrors(gyro_bias=np.zeros(3)))
    gravity = Rotation.from_quat(simulation.truth.attitudes[:, [1, 2, 3, 0]]).inv().apply([0, 0, 9.80665])
    imu = replace(simulation.imu, accelerations=simulation.imu.accelerations - gravity)
    assert any(finding.fatal and "gravity_removed" in finding.message for finding in run(imu)[1].values())
    estimate, findings = run(imu, gravity_removed=True)
    np.testing.assert_array_equal(estimate.attitude[0], [1, 0, 0, 0])
    assert scenario == "rest" or errors(estimate.attitude, simulation).rms < 0.5
    assert not findings


@pytest.mark.parametrize("scenario", ["rest", "slow_turn", "handheld", "fast_rotation", "vibration", "circling"])
def test_rates_in_degrees_are_an_error_that_their_setting_mends(scenario):
    good = simulate(scenario, 30, 100).imu
    imu = replace(good, rates=np.degrees(good.rates))
    finding = run(imu)[1]["rates_in_degrees"]
    assert finding.fatal
    assert "rate_unit" in finding.message
    assert not run(imu, check_units=False)[1]["rates_in_degrees"].fatal
    np.testing.assert_allclose(run(imu, rate_unit="deg/s")[0].attitude, run(good)[0].attitude, atol=1e-6)


def test_a_fall_is_no_error_in_units(simulation):
    accelerations = simulation.imu.accelerations.copy()
    accelerations[2000:2800] *= 0.01
    assert not any(finding.fatal for finding in run(replace(simulation.imu, accelerations=accelerations))[1].values())


def test_an_imu_at_10_hz_works():
    simulation = simulate(seconds=60, rate=10)
    jitter = np.random.default_rng(0).integers(-8_000_000, 8_000_000, 600)
    estimate, findings = run(replace(simulation.imu, stamps=simulation.imu.stamps + jitter))
    assert errors(estimate.attitude, simulation).rms < 1.5
    assert not findings


@pytest.mark.parametrize("turn", [(np.pi, 0, 0), (0, np.pi / 2, 0), (1, 2, 3)])
def test_any_mounting_works(simulation, turn):
    mounting, imu = Rotation.from_rotvec(turn), simulation.imu
    estimate, findings = run(ImuSamples(imu.stamps, mounting.apply(imu.rates), mounting.apply(imu.accelerations)))
    attitudes = (Rotation.from_quat(estimate.attitude[:, [1, 2, 3, 0]]) * mounting).as_quat()[:, [3, 0, 1, 2]]
    assert errors(attitudes, simulation).rms < 0.7
    assert not findings


def test_readings_with_no_noise_at_all_work():
    stamps = 10**18 + np.arange(200_000) * 10**7
    estimate, findings = run(ImuSamples(stamps, np.zeros((200_000, 3)), np.tile([0, 0, -9.81], (200_000, 1))))
    np.testing.assert_allclose(np.abs(estimate.attitude), np.tile([0, 1, 0, 0], (200_000, 1)), atol=1e-6)
    assert not findings


@pytest.mark.parametrize("seed", range(20))
def test_no_input_gives_nan_and_the_tilt_comes_back(seed):
    random = np.random.default_rng(seed)
    still = simulate("rest", 90, 50, seed=seed)
    imu = rows(still.imu, np.arange(4500))
    for _ in range(8):
        start, sensor = random.integers(1000), (imu.rates, imu.accelerations)[random.integers(2)]
        part = sensor[start : start + random.integers(1, 150)]
        part[:] = random.choice([np.nan, np.inf, 0, 1e-300, 1, 30, 500, 1e200]) * random.normal(size=part.shape)
        imu.stamps[start] = random.choice([0, -1, 2**63 - 1, -(2**63), imu.stamps[start] + 10**9])
    estimate = GyroDenoiser(load_model("euroc") if seed % 2 else None).process(imu)
    assert np.isfinite(estimate.values).all()
    np.testing.assert_allclose(np.linalg.norm(estimate.attitude, axis=1), 1, atol=1e-9)
    assert errors(estimate.attitude, still).tilt[-1] < 2
