from dataclasses import replace

import numpy as np
import pytest
import soundfile
from audio import tone_robot

from egonoise_node import stft
from egonoise_node.noise_model import NoiseEstimator, lines
from egonoise_node.noise_model.factorisation import FrameFactorisation
from egonoise_node.training import speech_dictionary
from egonoise_node.training.calibration import calibrate
from selfnoise_common.samples import MotorSamples, Scene, Sound

RATIO = {"elbow": 2 * np.pi * tone_robot.SLOPE}
SETTLED = slice(110, None)


@pytest.fixture(scope="module")
def robot():
    return calibrate([tone_robot.arm()], {}).robot


def run(estimator, scene, cancel=False):
    """The estimates (T, 3, BINS), the spectra that are left, and each frame's fundamentals."""
    if scene.motors is not None:
        estimator.add_motors(scene.motors)
    spectra, rows, fundamentals = stft.analyse(scene.sound.samples), [], []
    for end, spectrum in zip(stft.frame_ends(len(spectra)), spectra, strict=True):
        estimates = estimator.step(end, stft.power(spectrum))
        if cancel:
            estimator.cancel(spectrum)
        rows.append(estimates.copy())
        fundamentals.append(estimator.fundamentals)
    return np.array(rows), spectra, fundamentals


def misfit(rows, noise, frames=SETTLED):
    """How far the divergence of the true noise from the prediction exceeds that of a perfect one, Euler's constant."""
    ratio = stft.power(stft.analyse(noise))[frames, 4:250] / rows[frames, :2, 4:250].sum(axis=1)
    return np.mean(ratio - np.log(ratio) - 1) - np.euler_gamma


def voice(count, level):
    """Syllables on a gliding pitch, with pauses."""
    times = np.arange(count) / stft.RATE
    phase = 2 * np.pi * np.cumsum(150 + 35 * np.sin(9 * times)) / stft.RATE
    sound = sum(np.sin(i * phase) / i for i in range(1, 25)) * np.maximum(np.sin(11 * times) + 0.4, 0)
    return (level * sound / sound.std()).astype(np.float32)


def with_sound(scene, samples):
    return Scene(Sound(samples, stft.RATE), scene.motors)


@pytest.mark.parametrize("pitch", [20.0, 33.25, 100.625])
def test_a_line_has_the_spectrum_of_a_sinusoid(pitch):
    tone = np.sqrt(2) * np.sin(2 * np.pi * pitch * np.arange(4096) / stft.FRAME)
    drawn = np.empty((1, stft.BINS), np.float32)
    lines.draw(lines.SHAPES, np.array([[pitch]]), np.zeros((1, 1)), np.full((1, 1, 1), 512, np.float32), drawn)
    np.testing.assert_allclose(drawn[0], stft.power(stft.analyse(tone))[-1], atol=0.01 * drawn.max())


def test_the_gradients_of_the_lines_agree_with_differences():
    levels, width = np.full((1, 1, 2), 30, np.float32), np.array([[0.3]])

    def model(pitch):
        drawn = np.empty((1, stft.BINS), np.float32)
        lines.draw(lines.SHAPES, np.array([[pitch]]), width, levels, drawn)
        return drawn + 1

    def likelihood(pitch):
        return -np.sum(model(20.25) / model(pitch) + np.log(model(pitch)))

    fields = np.stack([(model(20.25) / model(20) - 1) / model(20), 1 / model(20)])
    sums, moves = np.empty((2, 1, 1, 2), np.float32), np.empty((2, 2, 1, 1))
    lines.collect(lines.SHAPES, np.array([[20.0]]), width, levels, fields, sums, moves)
    assert moves[0, 0, 0, 0] == pytest.approx((likelihood(20.125) - likelihood(19.875)) / 0.25, rel=0.1)


def test_the_factorisation_gives_a_voice_to_the_speech_atoms():
    speech = voice(16000, 10.0)
    powers = stft.power(stft.analyse(speech + np.random.default_rng(0).standard_normal(16000)))
    nmf, noises, voices = FrameFactorisation(np.zeros((0, stft.BINS), np.float32)), [], []
    for power in powers:
        nmf.prediction[1] = 1
        nmf.fit(power)
        noises.append(nmf.noise.mean())
        voices.append(nmf.speech.mean())
    assert np.mean(noises[4:]) == pytest.approx(1, rel=0.35)
    assert abs(10 * np.log10(np.mean(voices) / 100)) < 4


@pytest.mark.parametrize("pace", [1.0, 0.5, 1.6])
def test_the_noise_is_predicted_at_heard_and_unheard_speeds(robot, pace):
    scene = tone_robot.arm(4, pace=pace, start=30, seed=1)
    rows = run(NoiseEstimator(robot), scene)[0]
    assert misfit(rows, scene.sound.samples, slice(8, None)) < 0.1


def test_speech_does_not_leak_into_the_prediction(robot):
    scene = tone_robot.arm(5, start=30, seed=1)
    noise = scene.sound.samples
    rows = run(NoiseEstimator(robot), with_sound(scene, noise + voice(len(noise), 3 * noise.std())))[0]
    assert misfit(rows, noise) < 0.12


@pytest.mark.parametrize("gain", [1e-3, 0.03, 10.0, 32768.0])
@pytest.mark.parametrize("after", [0, 16000])
def test_a_changed_microphone_gain_is_found_under_speech(robot, gain, after):
    scene = tone_robot.arm(5, start=30, seed=1)
    gains = np.where(np.arange(80000) < after, 1, gain).astype(np.float32)
    noise = scene.sound.samples * gains
    rows = run(NoiseEstimator(robot), with_sound(scene, noise + gains * voice(len(noise), 0.02)))[0]
    assert misfit(rows, noise, slice(after // stft.HOP + 110, None)) < 0.15


def test_a_sagging_battery_is_followed():
    robot, flat = calibrate([tone_robot.throttled(6)], {}).robot, tone_robot.throttled(4, battery=0.9)
    found = [frame["rotor"] for frame in run(NoiseEstimator(robot), flat)[2][40:]]
    truth = 0.45 * (300 + 100 * tone_robot.speed(stft.frame_ends(250)[40:] - stft.CENTRE_LAG))
    assert found == pytest.approx(truth, rel=0.01)


def test_the_sound_refines_slow_telemetry(robot):
    scene, times = tone_robot.arm(6, lag=robot.lag), np.arange(0, 6, 0.2)
    log = MotorSamples(("elbow",), ("rad/s",), times, tone_robot.speed(times)[:, None])
    truth = tone_robot.SLOPE * tone_robot.speed(stft.frame_ends(375) - stft.CENTRE_LAG - robot.lag)
    errors = []
    for sound in (scene.sound, tone_robot.sound_of(np.zeros(96000), 0.0)):
        frames = run(NoiseEstimator(robot), Scene(sound, log))[2]
        errors.append(np.mean(np.abs([frame["elbow"] for frame in frames[SETTLED]] - truth[SETTLED])))
    assert errors[0] < 0.7 * errors[1]


def test_ratios_alone_learn_the_levels():
    scene = tone_robot.arm(6, lag=0.025)
    rows = run(NoiseEstimator(None, {**RATIO, "absent": 100.0}), scene)[0]
    assert misfit(rows, scene.sound.samples) < 0.15


def test_a_calibrated_map_wins_over_a_ratio(robot):
    scene = tone_robot.arm(1)
    np.testing.assert_array_equal(
        run(NoiseEstimator(robot, {"elbow": 9.0}), scene)[0], run(NoiseEstimator(robot), scene)[0]
    )


def test_cancelling_removes_steady_lines_and_keeps_the_speech_on_them():
    noise, speech = tone_robot.sound_of(np.full(64000, 150.0), 1.0).samples, voice(64000, 0.02)
    times = np.arange(0, 4, 0.1)
    log = MotorSamples(("rotor",), ("rpm",), times, np.full((len(times), 1), 4500.0))
    left = run(NoiseEstimator(None, {"rotor": 2.0}), Scene(Sound(noise + speech, 16000), log), cancel=True)[1]
    error = stft.power(left - stft.analyse(speech))[SETTLED].mean()
    assert 10 * np.log10(error / noise.var()) < -10


def test_without_motor_data_a_calibration_gives_its_mean_and_ratios_give_nothing(robot):
    scene = Scene(tone_robot.arm(3).sound, None)
    estimator = NoiseEstimator(robot)
    rows, left, fundamentals = run(estimator, scene, cancel=True)
    assert rows[:, 0].max() < 1e-6 * rows[:, 1].max()
    assert abs(10 * np.log10(rows[:, 2].mean() / scene.sound.samples.var())) < 3
    np.testing.assert_array_equal(left, stft.analyse(scene.sound.samples))
    assert (fundamentals[-1], [finding.code for finding in estimator.findings()]) == ({}, ["motors_absent"])
    assert not run(NoiseEstimator(None, RATIO), scene)[0].any()
    assert not run(NoiseEstimator(), scene)[0].any()


def test_it_is_causal_and_a_reset_forgets_everything(robot):
    scene, estimator = tone_robot.arm(3), NoiseEstimator(robot)
    first = run(estimator, scene, cancel=True)
    samples, values = scene.sound.samples.copy(), scene.motors.values.copy()
    samples[100 * stft.HOP :], values[scene.motors.times > 1.601] = 0.5, 0
    estimator.reset()
    second = run(estimator, Scene(Sound(samples, 16000), replace(scene.motors, values=values)), cancel=True)
    np.testing.assert_array_equal(first[0][:100], second[0][:100])
    np.testing.assert_array_equal(first[1][:100], second[1][:100])


@pytest.mark.parametrize("seed", range(6))
def test_wild_input_gives_finite_estimates_and_it_recovers(robot, seed):
    rng, scene = np.random.default_rng(seed), tone_robot.arm(12)
    samples, values = scene.sound.samples.copy(), scene.motors.values.copy()
    for start in range(0, 48000, 4000):
        burst = [rng.standard_normal(4000), np.ones(4000), np.sin(np.arange(4000)), np.zeros(4000)][rng.integers(4)]
        samples[start : start + 4000] = burst * 10.0 ** rng.uniform(-12, 9)
    values[:300] = rng.choice([np.nan, np.inf, 0, 1e8, -3], (300, 2)) * rng.random((300, 1))
    estimator = NoiseEstimator(robot) if seed % 2 else NoiseEstimator(None, RATIO)
    rows, left, _ = run(estimator, Scene(Sound(samples, 16000), replace(scene.motors, values=values)), cancel=True)
    assert np.isfinite(rows).all()
    assert np.isfinite(left).all()
    assert rows.min() >= 0
    assert abs(10 * np.log10(rows[-120:, :2].sum() / stft.power(left[-120:]).sum())) < 6


def test_the_speech_dictionary_learns_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(speech_dictionary, "_ITERATIONS", 15)
    soundfile.write(
        tmp_path / "tone.wav", np.sin(2 * np.pi * 1000 * np.arange(48000) / 48000) * np.hanning(48000), 48000
    )
    atoms = speech_dictionary.learn_speech_dictionary([tmp_path / "tone.wav"])
    assert atoms.sum(axis=1) == pytest.approx(1, rel=1e-4)
    assert atoms.mean(axis=0).argmax() * stft.BIN_WIDTH == 1000
