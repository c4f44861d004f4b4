import tracemalloc

import numpy as np
import pytest

from egonoise_node.motors import FrequencyMap, MotorTracker, parse_ratios
from selfnoise_common.errors import SettingError
from selfnoise_common.samples import MotorSamples

TIMES = np.arange(0, 6, 0.01)
ASKED = np.arange(0.5, 5.5, 0.016)


def log(values, unit="rad", times=TIMES, name="a"):
    return MotorSamples((name,), (unit,), np.asarray(times, float), np.asarray(values, float)[:, None])


def speeds(*logs, names=("a",), asked=ASKED, **options):
    tracker = MotorTracker(names, **options)
    for each in logs:
        tracker.add(each)
    return tracker.speeds(asked, asked + 0.06)


def test_two_positions_give_the_papers_difference_quotient():
    assert speeds(log([0.1, 0.13], times=[0, 0.02]), asked=np.array([0.01])) == pytest.approx(1.5)


def test_a_coarse_encoder_is_smoothed_far_below_its_steps():
    tick = 2 * np.pi / 4096
    positions = np.round((1.5 * TIMES + 0.3 * np.sin(3 * TIMES)) / tick) * tick
    error = speeds(log(positions))[:, 0] - (1.5 + 0.9 * np.cos(3 * ASKED))
    assert np.sqrt(np.mean(error**2)) < tick / 0.01 / 15


@pytest.mark.parametrize(("unit", "value", "expected"), [("rad/s", -2.0, 2.0), ("rpm", 600.0, 20 * np.pi)])
def test_speeds_come_out_unsigned_in_radians_per_second(unit, value, expected):
    assert speeds(log(np.full(len(TIMES), value), unit)) == pytest.approx(expected)


@pytest.mark.parametrize("unit", ["command", "rad/s"])
def test_a_throttle_is_taken_as_it_is(unit):
    assert speeds(log(np.full(len(TIMES), 1500), unit), throttles=["a"]) == pytest.approx(1500)


@pytest.mark.parametrize("lowest", [-np.pi, 0.0])
def test_wrapping_gives_no_spike(lowest):
    assert speeds(log((-5 * TIMES - lowest) % (2 * np.pi) + lowest)) == pytest.approx(5)


def test_an_unwrapped_wheel_may_turn_more_than_half_a_turn_between_readings():
    assert speeds(log(10 + 50 * TIMES[::10], times=TIMES[::10])) == pytest.approx(50)


@pytest.mark.parametrize("filler", [0.0, np.nan])
def test_positions_stand_in_for_velocities_that_a_driver_leaves_blank(filler):
    both = MotorSamples(("a", "a"), ("rad", "rad/s"), TIMES, np.column_stack([TIMES, np.full(len(TIMES), filler)]))
    assert speeds(both) == pytest.approx(1)


def test_motors_are_matched_by_name_across_orders_publishers_and_case():
    rng, rates, rows = np.random.default_rng(0), {"a": 1.0, "B": 2.0, "c": 3.0, "other": 9.0}, []
    for time in TIMES:
        order = [str(name) for name in rng.permutation(list(rates))]
        for names in (order[:2], order[2:], []):
            values = [[rates[name] * time if rng.random() > 0.1 else np.nan for name in names]]
            rows.append(MotorSamples(tuple(names), ("rad",) * len(names), np.array([time]), np.array(values)))
    assert speeds(*rows, names=("c", "a", "b")) == pytest.approx(np.tile([3.0, 1.0, 2.0], (len(ASKED), 1)))


def test_repeated_swapped_and_stray_stamps_change_nothing():
    order = np.repeat(np.arange(len(TIMES)).reshape(-1, 2)[:, ::-1].ravel(), 2)
    times = TIMES[order] + 100
    times[[301, 701, 901]] = 0, 1e9, np.nan
    assert speeds(log(2 * TIMES[order], times=times), asked=ASKED + 100) == pytest.approx(2)


def test_a_second_pass_gives_the_result_of_the_first():
    loop = log(np.sin(TIMES))
    np.testing.assert_array_equal(speeds(loop, loop, asked=ASKED - 0.5), speeds(loop, asked=ASKED - 0.5))


def test_later_readings_and_batch_sizes_do_not_matter():
    times = np.arange(0, 60, 0.01)
    positions = np.cumsum(np.random.default_rng(1).normal(0.01, 0.002, len(times)))
    live, found = MotorTracker(["a"]), []
    for n in range(0, len(times), 5):
        live.add(log(positions[n : n + 5], times=times[n : n + 5]))
        found.append(live.speeds(times[[n + 4]] - 0.06, times[[n + 4]]))
    np.testing.assert_allclose(np.vstack(found), speeds(log(positions, times=times), asked=times[4::5] - 0.06))


def test_stamps_counted_from_1970_give_the_same_speeds():
    positions, asked = np.sin(TIMES) + 2 * TIMES, TIMES[50:500]
    late = speeds(log(positions, times=TIMES + 1.8e9), asked=asked + 1.8e9)
    np.testing.assert_allclose(late, speeds(log(positions), asked=asked), rtol=1e-4)


def test_slow_telemetry_is_bridged_and_its_doubt_grows_between_readings():
    tracker = MotorTracker(["a"])
    tracker.add(log([500, 510, 520], "rad/s", times=[0, 1, 2]))
    motion = tracker.motion(np.array([2.05, 2.9, 6]), np.array([2.05, 2.9, 6]))[:, 0]
    assert motion[:2, 0] == pytest.approx(521, abs=1.5)
    assert motion[1, 2] > 10 * motion[0, 2]
    assert np.isnan(motion[2, 0])


def test_memory_is_bounded_whatever_arrives():
    tracker = MotorTracker(["a"])
    tracemalloc.start()
    for n in range(6000):
        tracker.add(MotorSamples(("a", f"new{n}"), ("rad", "rad"), np.array([n / 100]), np.array([[n / 100, 0]])))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 400_000
    assert tracker.speeds(np.array([59.0])) == pytest.approx(1)


@pytest.mark.parametrize(
    ("expected", "options"),
    [
        ([], {}),
        ([], {"every": 10}),
        ([], {"optional": ["b"], "names": ["a", "b"]}),
        (["motors_missing"], {"names": ["a", "b"]}),
        (["motors_absent"], {"until": -1}),
        (["motors_stopped"], {"until": 2}),
        (["motors_late"], {"shift": -0.3}),
        (["motors_late"], {"shift": -2}),
        (["motors_clock"], {"shift": -1000}),
        (["motors_clock"], {"shift": 1000}),
        (["motors_slow"], {"every": 100}),
        (["motors_unknown"], {"names": ["b"]}),
        (["motors_unit"], {"throttles": ["a"]}),
    ],
)
def test_findings_name_the_cause(expected, options):
    tracker = MotorTracker(options.get("names", ["a"]), options.get("throttles", ()), options.get("optional", ()))
    for n, now in enumerate(TIMES):
        if n % options.get("every", 1) == 0 and now < options.get("until", 10):
            tracker.add(log([now], times=[now + options.get("shift", 0)]))
        tracker.speeds(np.array([now - 0.06]), np.array([now]))
    assert [finding.code for finding in tracker.findings()] == expected


def test_a_ratio_of_pi_gamma_is_the_papers_half_gear_ratio():
    found = FrequencyMap.from_ratio(np.pi * 150.27)(np.array([-2.0, 0.0, np.nan]))
    assert found == pytest.approx([150.27, 0, 0])


def test_ratios_are_read_by_name():
    assert parse_ratios(["left arm = 472.1", "a=b=2"]) == {"left arm": 472.1, "a=b": 2.0}


@pytest.mark.parametrize("entries", [["a"], ["=2"], ["a=x"], ["a=0"], ["a=-1"], ["a=nan"], ["a=inf"], ["a=1", "a=2"]])
def test_bad_ratios_are_refused(entries):
    with pytest.raises(SettingError, match="ratio"):
        parse_ratios(entries)
