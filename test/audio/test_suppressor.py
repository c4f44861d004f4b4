import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr

from egonoise_node.evaluation import si_sdr
from egonoise_node.model import AudioModel
from egonoise_node.offline import denoise, denoise_blocks
from egonoise_node.settings import SuppressorSettings
from egonoise_node.simulation import simulate_robot
from egonoise_node.suppressor import Suppressor
from egonoise_node.training.calibration import calibrate
from selfnoise_common.errors import ModelError, RecordingError, SettingError
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import Scene, Sound

RATE = 16000


@pytest.fixture(scope="module")
def model():
    return AudioModel(robot=calibrate([simulate_robot("drone", 8, seed=5)], {}).robot)


@pytest.fixture(scope="module")
def scene():
    return simulate_robot("drone", 2, seed=5, take=1)


@pytest.fixture(scope="module")
def speech(data):
    """A speaker whom the shipped network's training left out."""
    return soundfile.read(sorted((data / "speech/train").glob("*.flac"))[20], dtype="float32")[0][: 8 * RATE]


def with_samples(scene, samples, rate=RATE):
    return Scene(Sound(samples.astype(np.float32), rate), scene.motors)


def rows(log, chosen):
    return replace(log, times=log.times[chosen], values=log.values[chosen])


def decibels(sound):
    return 10 * np.log10(np.mean(sound.astype(float) ** 2))


def codes(suppressor):
    return {finding.code for finding in suppressor.findings()}


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_chunk_sizes_do_not_matter(model, scene, rate):
    samples = soxr.resample(scene.sound.samples, RATE, rate)
    rng, suppressor, pieces, start = np.random.default_rng(rate), Suppressor(rate, model), [], 0
    while start < len(samples):
        end = start + int(rng.choice([0, 1, 7, 256, 999, 4000]))
        suppressor.add_motors(
            rows(scene.motors, (start / rate <= scene.motors.times) & (scene.motors.times < end / rate))
        )
        suppressor.add_motors(rows(scene.motors, scene.motors.times == end / rate))
        pieces.append(suppressor.process(samples[start:end], start / rate))
        start = end
        assert sum(map(len, pieces)) > min(start, len(samples)) - suppressor.delay * rate
    streamed = np.concatenate([*pieces, suppressor.flush()])
    assert streamed.dtype == np.float32
    np.testing.assert_allclose(streamed, denoise(with_samples(scene, samples, rate), model), atol=1e-6)


@pytest.mark.parametrize("cut", [20000, 20479])
def test_the_future_changes_nothing_beyond_the_delay(model, scene, cut):
    samples, values = scene.sound.samples.copy(), scene.motors.values.copy()
    samples[cut:] *= -3
    values[scene.motors.times > cut / RATE] *= 1.5
    changed = denoise(Scene(Sound(samples, RATE), replace(scene.motors, values=values)), model)
    original, delay = denoise(scene, model), Suppressor(RATE).delay
    assert delay == 0.032
    np.testing.assert_array_equal(changed[: cut - round(delay * RATE)], original[: cut - round(delay * RATE)])
    assert not np.array_equal(changed[cut:], original[cut:])


@pytest.mark.parametrize("network", [True, False])
def test_noise_alone_is_turned_down(model, scene, network):
    output = denoise(scene, model, settings=SuppressorSettings(network=network))
    assert decibels(output[RATE:]) < decibels(scene.sound.samples[RATE:]) - 10


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("limit", [0.0, 6.0])
def test_the_attenuation_limit_holds(rate, limit):
    hiss = np.random.default_rng(0).normal(0, 0.1, 2 * rate).astype(np.float32)
    output = denoise(Scene(Sound(hiss, rate), None), settings=SuppressorSettings(max_attenuation=limit))
    assert limit - 1 < decibels(hiss) - decibels(output) < limit + 0.01
    if not limit:
        np.testing.assert_allclose(output, hiss, atol=1e-5)


def test_a_steady_chord_over_a_faint_hiss_is_removed_with_no_model():
    time = np.arange(3 * RATE) / RATE
    chord = sum(np.sin(2 * np.pi * 200 * harmonic * time) for harmonic in range(1, 7)).astype(np.float32) / 20
    chord += np.random.default_rng(0).normal(0, 0.003, len(time)).astype(np.float32)
    assert decibels(denoise(Scene(Sound(chord, RATE), None))[RATE:]) < decibels(chord) - 12


def test_a_microphones_offset_changes_nothing(model, scene):
    offset = denoise(with_samples(scene, scene.sound.samples + 0.2), model)
    np.testing.assert_allclose(offset[:-1024], denoise(scene, model)[:-1024], atol=3e-4)


@pytest.mark.parametrize("length", [0, 1, 255, 256, 513])
def test_very_short_sounds_keep_their_length(length):
    assert len(denoise(Scene(Sound(np.full(length, 0.1, np.float32), RATE), None))) == length


@pytest.mark.parametrize(
    ("value", "code"), [(np.nan, "invalid"), (np.inf, "invalid"), (1e30, "invalid"), (1, "clipped"), (0, "silent")]
)
def test_bad_samples_are_reported_and_soon_forgotten(model, value, code):
    scene = simulate_robot("drone", 4, seed=5, take=1)
    samples, suppressor = scene.sound.samples.copy(), Suppressor(RATE, model)
    samples[RATE : RATE + (20000 if code == "silent" else 500)] = value
    suppressor.add_motors(scene.motors)
    output = suppressor.process(samples)
    assert np.isfinite(output).all()
    assert f"audio_{code}" in codes(suppressor)
    assert decibels(output[40000:]) < decibels(samples[40000:]) - 10
    suppressor.process(np.tile(scene.sound.samples, 2))
    assert f"audio_{code}" not in codes(suppressor)


def test_a_loop_gives_the_same_sound_again(model, scene):
    first, second = denoise_blocks([scene.motors, scene.sound] * 2, model)
    np.testing.assert_array_equal(first.samples[:-1024], denoise(scene, model)[:-1024])
    np.testing.assert_array_equal(second.samples, denoise(scene, model))


def test_lost_sound_is_reported_and_none_is_invented(scene):
    suppressor = Suppressor(RATE)
    pieces = [suppressor.process(scene.sound.samples[:5000], time) for time in (0.0, 1e6)]
    assert "audio_gap" in codes(suppressor)
    assert sum(map(len, [*pieces, suppressor.flush()])) == 10000


def test_status_and_frames_describe_the_sound(model, scene):
    suppressor, frames = Suppressor(RATE, model), []
    suppressor.on_frame = lambda *frame: frames.append(frame)
    suppressor.add_motors(scene.motors)
    suppressor.process(scene.sound.samples)
    status = suppressor.status()
    assert status.frames == len(frames) == 125
    assert status.input_level == pytest.approx(decibels(scene.sound.samples[RATE:]), abs=2)
    assert status.attenuation > 10
    assert status.fundamentals
    assert set(status.fundamentals) <= set(scene.motors.names)


def test_what_it_cannot_run_is_refused():
    with pytest.raises(ModelError, match="whole file"):
        Suppressor(RATE, AudioModel("paper"))
    with pytest.raises(RecordingError, match="sample rate"):
        Suppressor(10**9)
    with pytest.raises(SettingError, match="ratio"):
        Suppressor(RATE, ratios={"joint": -1})


def test_streaming_loads_no_heavy_library():
    script = "import sys, egonoise_node.suppressor as s; s.Suppressor(16000); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "scipy.signal", "matplotlib", "rich", "rosbags"} & set(loaded)


def test_real_speech_is_recovered_from_a_real_propeller_at_any_rate_and_gain(data, speech):
    whole = open_recording(data / "scenes/crazyflie/train").scene()
    model = AudioModel(robot=calibrate([with_samples(whole, whole.sound.samples[: 25 * RATE])], {}).robot)
    noise = whole.sound.samples[26 * RATE :][: len(speech)]
    mixture = noise + speech * noise.std() / speech.std() / 2**0.5

    def score(rate=RATE, gain=1.0, motors=whole.motors):
        sound = Sound(soxr.resample(mixture * np.float32(gain), RATE, rate), rate, time=26.0)
        return si_sdr(speech, soxr.resample(denoise(Scene(sound, motors), model), rate, RATE)[: len(speech)])

    usual = score()
    assert usual > max(9, score(motors=None))
    assert min(score(rate=44100), score(gain=0.01), score(gain=10)) > usual - 2


def test_a_quiet_robot_leaves_speech_alone(model, speech):
    scene = simulate_robot("drone", len(speech) / RATE, seed=5, take=1)
    noise = scene.sound.samples * speech.std() / scene.sound.samples.std() / 100
    assert si_sdr(speech, denoise(with_samples(scene, speech + noise), model)) > 30
