import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from audio import tone_robot
from rich.console import Console

from egonoise_node.noise_model import RobotSound
from egonoise_node.training.calibration import calibrate, fit_frequency_maps
from egonoise_node.training.calibration.report import draw_figure, print_report
from selfnoise_common.errors import ModelError, RecordingError, SettingError
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import MotorSamples, Scene, Sound


@pytest.fixture(scope="module")
def found():
    return calibrate([tone_robot.arm()], {})


def report(calibration):
    text = io.StringIO()
    print_report(calibration, Console(file=text, width=100))
    return text.getvalue()


def test_the_map_the_lag_and_the_audible_motor_are_found(found):
    (elbow, wrist), (loud, silent) = found.robot.motors, found.heard
    assert elbow.slope == pytest.approx(tone_robot.SLOPE, rel=0.002)
    assert found.robot.lag == pytest.approx(0.05, abs=0.005)
    assert loud.harmonics == tuple(range(1, 11))
    assert (wrist.slope, loud.audible, silent.audible, found.warnings) == (0, True, False, ())


@pytest.mark.parametrize("rate", [8000, 44100])
def test_any_sample_rate_will_do(rate):
    calibration = calibrate([tone_robot.arm(5, rate=rate)], {})
    assert calibration.robot.motors[0].slope == pytest.approx(tone_robot.SLOPE, rel=0.003)


@pytest.mark.parametrize("lag", [-0.1, 0.0, 0.4])
def test_unusual_lags_are_found(lag):
    assert fit_frequency_maps([tone_robot.arm(8, lag)], {})[1] == pytest.approx(lag, abs=0.008)


def test_a_throttle_gets_its_slope_and_offset():
    maps, _ = fit_frequency_maps([tone_robot.throttled(8)], {})
    assert maps["rotor"](np.array([1400.0, 1600.0])) == pytest.approx([200, 300], rel=0.004)


def test_rotors_that_hover_at_constant_speeds_each_get_their_own_lines():
    rpm, times = np.array([6000.0, 6310.0]), np.arange(0, 4, 0.1)
    loud, soft = (
        tone_robot.sound_of(np.full(64000, r / 30), size).samples for r, size in zip(rpm, (1, 0.5), strict=True)
    )
    log = MotorSamples(("esc1", "esc2"), ("rpm", "rpm"), times, np.tile(rpm[::-1], (len(times), 1)))
    maps, _ = fit_frequency_maps([Scene(Sound(loud + soft, 16000), log)], {})
    # The rate of the shaft and that of the blades both put a harmonic on every line.
    assert [round(maps[name].ratio, 2) in (1, 2) for name in log.names] == [True, True]


def test_recordings_with_their_own_clocks_columns_or_no_log_are_combined():
    first, second, third = (tone_robot.arm(4, start=start) for start in (0, 20, 40))
    log = MotorSamples(("wrist", "elbow"), ("rad", "rad"), second.motors.times + 1.8e9, second.motors.values[:, ::-1])
    calibration = calibrate([first, Scene(replace(second.sound, time=1.8e9), log), Scene(third.sound, None)], {})
    assert calibration.robot.motors[0].slope == pytest.approx(tone_robot.SLOPE, rel=0.003)
    assert calibration.duration == pytest.approx(12, abs=0.2)


def test_without_a_log_it_learns_the_spectrum():
    noise = np.random.default_rng(0).normal(0, 0.1, 48000).astype(np.float32)
    calibration = calibrate([Scene(Sound(noise, 16000), None)], {})
    assert (calibration.robot.motors, calibration.warnings) == ((), ())
    assert calibration.robot.mean_spectrum.mean() == pytest.approx(0.01, rel=0.03)
    assert "without motor data" in report(calibration)


@pytest.mark.parametrize("fault", ["another run", "another clock", "no motion", "no numbers"])
def test_a_log_that_does_not_explain_the_sound_is_named_and_left_out(fault, caplog):
    scene = tone_robot.arm()
    log, times = scene.motors, scene.motors.times
    log = {
        "another run": replace(log, values=np.column_stack([np.sin(0.8 * np.abs(times) ** 1.3), np.cos(5 * times)])),
        "another clock": replace(log, times=times + 1000),
        "no motion": replace(log, values=0 * log.values),
        "no numbers": replace(log, values=np.nan * log.values),
    }[fault]
    assert calibrate([Scene(scene.sound, log)], {}).robot.motors == ()
    assert "does not explain the sound" in caplog.text


def test_a_given_ratio_is_kept_and_a_wrong_one_is_named():
    scene = tone_robot.arm(6)
    right = calibrate([scene], {"ELBOW": 2 * np.pi * tone_robot.SLOPE})
    assert (right.robot.motors[0].slope, right.warnings) == (pytest.approx(tone_robot.SLOPE, rel=1e-9), ())
    assert "ratio does not explain the sound of elbow" in calibrate([scene], {"elbow": 7777.0}).warnings[0]


@pytest.mark.parametrize(("scene", "name"), [(tone_robot.arm, "knee"), (tone_robot.throttled, "rotor")])
def test_a_ratio_for_an_unknown_motor_or_a_throttle_is_refused(scene, name):
    with pytest.raises(SettingError, match=name):
        calibrate([scene(2)], {name: 2.0})


@pytest.mark.parametrize(
    ("samples", "cause"),
    [([], "short"), (np.arange(8000) % 7, "short"), (np.zeros(48000), "silent"), (np.ones(48000), "silent")],
)
def test_too_little_sound_is_refused(samples, cause):
    with pytest.raises(RecordingError, match=cause):
        calibrate([Scene(Sound(np.asarray(samples, np.float32), 16000), None)], {})


def test_damaged_and_clipped_sound_is_used_with_a_warning():
    scene = tone_robot.arm(6)
    samples = np.clip(20 * scene.sound.samples, -1, 1)
    samples[5000:5100], samples[30000:40000] = np.nan, 0
    calibration = calibrate([Scene(Sound(samples, 16000), scene.motors)], {})
    assert calibration.robot.motors[0].slope == pytest.approx(tone_robot.SLOPE, rel=0.003)
    assert ["not numbers" in calibration.warnings[0], "clipped" in calibration.warnings[1]] == [True, True]


def test_the_report_and_the_figure_take_any_name_as_text(found, tmp_path):
    name = "_[/red] $\\bad{$"
    motors = (replace(found.robot.motors[0], name=name), found.robot.motors[1])
    renamed = replace(found, robot=replace(found.robot, motors=motors))
    text = report(renamed)
    assert all(part in text for part in (name, "10 harmonics", "ratio 565", "not audible", "lags the log by"))
    draw_figure(renamed, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_robot_survives_its_tensors(found):
    description, tensors = RobotSound.from_tensors(*found.robot.to_tensors()).to_tensors()
    assert description == found.robot.to_tensors()[0]
    np.testing.assert_equal(tensors, found.robot.to_tensors()[1])


def test_every_damaged_part_of_a_robot_is_refused(found):
    description, tensors = found.robot.to_tensors()
    motor = description["motors"][0]
    cases = [(description, {**tensors, name: bad}) for name, t in tensors.items() for bad in (t[..., 1:], -1 - t)]
    cases += [(description, {k: t for k, t in tensors.items() if k != name}) for name in tensors]
    cases += [({**description, key: bad}, tensors) for key in description for bad in (None, "x", 1e9, [1])]
    cases += [({**description, "motors": [{**motor, key: [1]}, motor]}, tensors) for key in motor]
    cases += [({**description, "motors": [motor, motor]}, tensors), (description, {**tensors, "idle": np.zeros(513)})]
    for case in cases:
        with pytest.raises(ModelError):
            RobotSound.from_tensors(*case)


def test_calibration_needs_no_torch():
    code = "import sys, egonoise_node.training.calibration.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def recorded(data, name):
    return open_recording(data / "scenes" / name / "train").scene()


def test_the_simulated_nao(data):
    maps, lag = fit_frequency_maps([recorded(data, "sim_nao_seen")], {})
    assert next(iter(maps)) == "RShoulderPitch"
    assert maps["RShoulderPitch"].slope == pytest.approx(150.27 / 2, rel=0.002)
    assert lag == pytest.approx(0.032, abs=0.005)


def test_the_simulated_quadrotor(data):
    maps, lag = fit_frequency_maps([recorded(data, "sim_quadrotor")], {})
    assert [each.ratio for each in maps.values()] == pytest.approx([2] * 4, rel=0.002)
    assert lag == pytest.approx(0.064, abs=0.005)


def test_the_simulated_quadrotor_known_only_by_its_pulse_widths(data):
    scene = recorded(data, "sim_quadrotor")
    log = replace(scene.motors, units=("command",) * 4, values=1000 + scene.motors.values / 10)
    maps, _ = fit_frequency_maps([Scene(replace(scene.sound, samples=scene.sound.samples[:400000]), log)], {})
    for name in log.names:
        assert maps[name](np.array([1460.0, 1560.0])) == pytest.approx([4600 / 30, 5600 / 30], rel=0.003)


def test_the_crazyflie(data):
    maps, _ = fit_frequency_maps([recorded(data, "crazyflie")], {})
    commands = np.array([40000.0, 55000.0])
    assert maps["propeller"](commands) == pytest.approx(0.0037 * commands + 183, rel=0.01)


def test_the_franka(data):
    robot = calibrate([recorded(data, "franka")], {}).robot
    assert robot.motors[2].frequency_map.ratio == pytest.approx(7680, rel=0.01)
    assert 0.035 <= robot.lag <= 0.07


@pytest.mark.parametrize(("sound", "log"), [("x500", "sim_quadrotor"), ("franka", "sim_nao_seen")])
def test_another_robots_log_explains_nothing(data, sound, log):
    assert calibrate([Scene(recorded(data, sound).sound, recorded(data, log).motors)], {}).robot.motors == ()
