import json
from dataclasses import replace

import numpy as np
import pytest

from egonoise_node import paper
from egonoise_node.motors import FrequencyMap
from egonoise_node.paper import PaperModel, PaperSettings
from selfnoise_common.errors import ModelError, RecordingError, SettingError
from selfnoise_common.samples import MotorSamples, Scene, Sound

RATIO = 1500.0


def sweep(rate=16000, speeds=(1.0, 2.0), seconds=3.0, start=0.0, name="joint"):
    """A joint that speeds up evenly, and sounds its first eight harmonics and nothing else."""

    def angle(time):
        return speeds[0] * time + (speeds[1] - speeds[0]) * time**2 / (2 * seconds)

    times, stamps = np.arange(round(seconds * rate)) / rate, np.arange(round(seconds * 100) + 1) / 100
    samples = sum(0.1 / order * np.sin(order * RATIO * angle(times)) for order in range(1, 9))
    motors = MotorSamples((name,), ("rad",), start + stamps, angle(stamps)[:, None])
    return Scene(Sound(samples.astype(np.float32), rate, start), motors)


def plus(scene, samples):
    return replace(scene, sound=replace(scene.sound, samples=(scene.sound.samples + samples).astype(np.float32)))


def attenuation(scene, output):
    return 10 * np.log10(np.sum(scene.sound.samples**2) / np.sum(output**2))


@pytest.fixture(scope="module")
def model():
    return paper.learn_residual([sweep()], {"joint": FrequencyMap.from_ratio(RATIO)}, 0.0, PaperSettings(harmonics=8))


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_a_purely_harmonic_sweep_is_removed_with_no_training(rate):
    scene = sweep(rate, start=1.7e9)
    output = paper.suppress(scene, None, {"joint": RATIO})
    assert (output.shape, output.dtype) == (scene.sound.samples.shape, np.float32)
    assert attenuation(scene, output) > 30


def test_a_wrong_ratio_leaves_the_sweep():
    assert attenuation(sweep(), paper.suppress(sweep(), None, {"joint": RATIO / 40})) < 1


def test_two_motors_are_removed_and_a_tone_beside_them_stays():
    first, second = sweep(), sweep(speeds=(1.7, 1.2), name="other")
    values = np.hstack([first.motors.values, second.motors.values])
    motors = MotorSamples(("joint", "other"), ("rad", "rad"), first.motors.times, values)
    tone = 0.05 * np.sin(2 * np.pi * 5000 * np.arange(48000) / 16000)
    scene = replace(plus(first, second.sound.samples + tone), motors=motors)
    output = paper.suppress(scene, None, {"joint": RATIO, "other": RATIO}, PaperSettings(harmonics=8))
    assert np.std(output - tone) < 0.1 * np.std(tone)


def test_the_residual_dictionary_holds_what_the_harmonics_do_not():
    hum = 0.02 * np.sin(2 * np.pi * 6000 * np.arange(48000) / 16000)
    settings = PaperSettings(harmonics=8, residual_atoms=1)
    scenes = [plus(sweep(), hum)]
    informed = paper.learn_residual(scenes, {"joint": FrequencyMap.from_ratio(RATIO)}, 0.0, settings)
    audio_only = paper.train(scenes, {}, settings, use_motors=False)
    assert informed.residual_dictionary[0, 382:387].sum() > 0.9
    assert audio_only.residual_dictionary[0, 382:387].sum() < 0.2


def test_the_trainer_fits_the_map_of_the_motor_that_is_heard():
    loud, mute = sweep(seconds=6), sweep(speeds=(1.7, 0.6), seconds=6)
    values = np.hstack([loud.motors.values, mute.motors.values])
    motors = MotorSamples(("joint", "mute"), ("rad", "rad"), loud.motors.times, values)
    scene = replace(plus(loud, np.random.default_rng(0).normal(0, 0.003, 96000)), motors=motors)
    maps = paper.train([scene], {}, PaperSettings(training_iterations=1)).maps
    assert list(maps) == ["joint"]
    assert maps["joint"](np.array(1.5)) == pytest.approx(1.5 * RATIO / (2 * np.pi), rel=0.01)


def test_commands_are_not_taken_for_the_speeds_that_a_model_knows(model, caplog):
    scene = sweep()
    paper.suppress(replace(scene, motors=replace(scene.motors, units=("command",))), model, {})
    assert "no usable motor data for joint" in caplog.text


def test_motor_data_helps_at_speeds_that_training_did_not_hear(model):
    unseen = sweep(speeds=(2.3, 3.0))
    audio_only = paper.train([sweep()], {}, use_motors=False)
    informed, blind = (attenuation(unseen, paper.suppress(unseen, each, {})) for each in (model, audio_only))
    assert informed > blind + 15


@pytest.mark.parametrize("rate", [8000, 48000])
def test_a_model_serves_other_rates(model, rate):
    assert attenuation(sweep(rate), paper.suppress(sweep(rate), model, {})) > 30


@pytest.mark.parametrize("samples", [[], [0.5], np.zeros(5000), np.full(5000, np.nan), np.full(5000, 1e30)])
def test_short_silent_and_broken_sound_gives_finite_output(model, samples):
    scene = Scene(Sound(np.array(samples, np.float32), 16000), sweep().motors)
    output = paper.suppress(scene, model, {})
    assert output.shape == scene.sound.samples.shape
    assert np.isfinite(output).all()


def test_what_cannot_work_is_refused():
    with pytest.raises(SettingError, match="needs a model"):
        paper.suppress(sweep(), None, {})
    with pytest.raises(RecordingError, match="no usable motor data for knee"):
        paper.suppress(sweep(), None, {"knee": 5})
    with pytest.raises(RecordingError, match="at most 300 s"):
        paper.suppress(Scene(Sound(np.zeros(301 * 4000, np.float32), 4000), None), None, {"joint": 5})
    with pytest.raises(RecordingError, match="silent"):
        paper.train([Scene(Sound(np.zeros(9000, np.float32), 16000), None)], {})


def test_a_model_keeps_its_settings_unless_they_are_changed():
    trained = PaperSettings(harmonics=8, iterations=5)
    assert PaperSettings(iterations=7).over(trained) == PaperSettings(harmonics=8, iterations=7)


def test_a_model_survives_storage(model):
    description, tensors = model.to_tensors()
    restored = PaperModel.from_tensors(json.loads(json.dumps(description)), tensors)
    np.testing.assert_array_equal(paper.suppress(sweep(), restored, {}), paper.suppress(sweep(), model, {}))


@pytest.mark.parametrize(
    ("description", "tensors"),
    [
        ({"lag": 1e9}, {}),
        ({"maps": {"joint": [float("nan"), 0]}}, {}),
        ({"maps": 3}, {}),
        ({"settings": {"harmonics": 10**6}}, {}),
        ({}, {"residual_dictionary": np.ones(513)}),
        ({}, {"residual_dictionary": -np.ones((20, 513))}),
    ],
)
def test_a_damaged_model_is_refused(model, description, tensors):
    stored = model.to_tensors()
    with pytest.raises(ModelError):
        PaperModel.from_tensors(stored[0] | description, stored[1] | tensors)
