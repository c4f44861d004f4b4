import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_common_msgs.msg import AudioData, AudioDataStamped, AudioInfo
from diagnostic_msgs.msg import DiagnosticStatus
from ros.harness import BEST_EFFORT, joined
from selfnoise.msg import EgonoiseState
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import Trigger

from egonoise_node import offline
from egonoise_node.evaluation import mix, si_sdr
from egonoise_node.simulation import simulate_robot
from selfnoise_cli.demo.robot import write_scene
from selfnoise_cli.player.events import scene_events
from selfnoise_common.messages import pcm
from selfnoise_common.messages.headers import stamp_ns
from selfnoise_common.recordings import open_recording

NODE = "egonoise_node"
OUTPUT = "audio_denoised"
EPOCH = 1_800_000_000 * 10**9
SCENE = simulate_robot("arm", 2, seed=5)
RATIOS = dict.fromkeys(SCENE.motors.names, 300.0)
RATIO_TEXT = " ".join(f"{name}={ratio}" for name, ratio in RATIOS.items())


def connect(ros):
    return {
        "joint_states": ros.publisher(JointState, "joint_states"),
        "audio_info": ros.publisher(AudioInfo, "audio_info"),
        "audio": ros.publisher(AudioDataStamped, "audio", outputs=[OUTPUT]),
    }


def send(publishers, scene=SCENE, shift=EPOCH, motor_delay=0):
    events = scene_events([block for block in (scene.motors, scene.sound) if block], shift)
    for event in sorted(events, key=lambda event: event.time + motor_delay * (event.topic == "joint_states")):
        publishers[event.topic].publish(event.message)


def received(ros, output, count, dtype="<f4"):
    ros.wait(lambda: len(joined(output, dtype)) >= count, "the output", 60)
    return joined(output, dtype)


def test_a_real_propeller_with_speech_comes_out_as_the_command_writes_it(ros, data, command, tmp_path):
    speech, _ = soundfile.read(sorted((data / "speech/train").glob("*.flac"))[0])
    mixture = mix(open_recording(data / "scenes/crazyflie/test").scene(), speech, -3)
    write_scene(tmp_path / "in", replace(mixture.scene, sound=replace(mixture.scene.sound, subtype="FLOAT")))
    model = tmp_path / "model.safetensors"
    command("audio", "train", data / "scenes/crazyflie/train", "--out", model)
    command("audio", "denoise", tmp_path / "in", "--model", model, "--out", tmp_path / "out.wav")
    written, _ = soundfile.read(tmp_path / "out.wav")
    output = ros.collect(AudioDataStamped, OUTPUT)
    process = ros.start(NODE, model=str(model), queue_size=2000, motor_wait=1)
    ros.play(tmp_path / "in", "--speed", 6)

    np.testing.assert_allclose(received(ros, output, len(written)), written, atol=1e-4 * np.abs(written).max())
    assert si_sdr(mixture.speech, written) > 3
    assert "torch" not in Path(f"/proc/{process.pid}/maps").read_text()


def test_it_waits_for_late_motor_data_stamps_what_it_sends_and_repeats_itself_on_a_loop(ros):
    output, bare = ros.collect(AudioDataStamped, OUTPUT), ros.collect(AudioData, "audio_denoised_data")
    infos = ros.collect(AudioInfo, "audio_denoised_info")
    process = ros.start(NODE, ratios=RATIO_TEXT, motor_wait=1)
    publishers, count = connect(ros), len(SCENE.sound.samples)
    send(publishers, motor_delay=30_000_000)
    received(ros, output, count - 2000)
    send(publishers)
    first, second = received(ros, output, 2 * count).reshape(2, count)

    expected = offline.denoise(SCENE, None, RATIOS)
    tolerance = 1e-3 * np.abs(expected).max()
    assert np.abs(expected - offline.denoise(replace(SCENE, motors=None), None, RATIOS)).max() > 10 * tolerance
    np.testing.assert_allclose(first[:-2000], expected[:-2000], atol=tolerance)
    np.testing.assert_allclose(second, expected, atol=tolerance)
    starts = np.cumsum([0] + [len(message.audio.data) // 4 for message in output[:-1]]) % count
    stamps = [stamp_ns(message) - EPOCH for message in output]
    np.testing.assert_allclose(stamps, starts / 16000 * 1e9, atol=2000)
    np.testing.assert_array_equal(received(ros, bare, 2 * count), joined(output, "<f4"))
    info = infos[0]
    assert (info.channels, info.sample_rate, info.sample_format, info.coding_format) == (1, 16000, "F32LE", "wave")

    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 0
    assert "Traceback" not in ros.log


def test_sound_keeps_flowing_when_motor_data_stops_or_is_on_another_clock(ros):
    output = ros.collect(AudioDataStamped, OUTPUT)
    ros.start(NODE, ratios=RATIO_TEXT)
    publishers, scene = connect(ros), simulate_robot("arm", 4, seed=5)
    count = len(scene.sound.samples)
    send(publishers, replace(scene, motors=replace(scene.motors, times=scene.motors.times - 1000)))
    ros.status("clock")
    assert np.isfinite(received(ros, output, count)).all()

    assert ros.call(Trigger, f"{NODE}/reset", Trigger.Request()).success
    early = scene.motors.times < 0.5
    send(
        publishers,
        replace(
            scene, motors=replace(scene.motors, times=scene.motors.times[early], values=scene.motors.values[early])
        ),
    )
    ros.status("stopped")
    assert len(received(ros, output, 2 * count)) == 2 * count


def test_bare_pcm_with_no_info_from_a_best_effort_publisher_and_live_settings(ros):
    output, states = ros.collect(AudioData, OUTPUT), ros.collect(EgonoiseState, f"{NODE}/state")
    ros.start(NODE)
    assert ros.set(NODE, "max_attenuation", 0).successful
    for name, value in (("max_attenuation", -1), ("ratios", "knee"), ("model", "README.md")):
        result = ros.set(NODE, name, value)
        assert not result.successful
        assert name in result.reason
    publisher = ros.publisher(AudioData, "audio", BEST_EFFORT, [OUTPUT])
    samples = (SCENE.sound.samples * 32768).astype("<i2")
    timer = ros.node.create_timer(0.04, lambda: chunks and publisher.publish(AudioData(data=chunks.pop(0).tobytes())))
    chunks = list(samples.reshape(-1, 640))
    np.testing.assert_allclose(received(ros, output, len(samples), "<i2"), samples, atol=1)
    timer.cancel()
    assert states[-1].sample_rate == 16000

    publisher.publish(AudioData(data=b"OggS" + bytes(1000)))
    assert ros.status("Ogg").level == DiagnosticStatus.ERROR


def test_a_new_format_holds_from_the_next_chunk(ros):
    output = ros.collect(AudioData, OUTPUT)
    ros.start(NODE, max_attenuation=0)
    infos, audio = ros.publisher(AudioInfo, "audio_info"), ros.publisher(AudioData, "audio", outputs=[OUTPUT])
    tone = 0.05 * np.sin(np.arange(4096) * np.pi / 16)
    for number, sample_format in enumerate(["S16LE", "F32LE"] * 2):
        infos.publish(AudioInfo(channels=1, sample_rate=16000, sample_format=sample_format, coding_format="wave"))
        audio.publish(AudioData(data=pcm.encode(tone, sample_format)))
        ros.wait(lambda: len(output) > 2 * number, "the output", 20)  # noqa: B023
        # The message before it holds the last of the old format.
        decoded = pcm.decode(bytes(output[2 * number].data), sample_format)
        np.testing.assert_allclose(decoded, tone[:-256], atol=1e-3)


def test_ratios_set_while_running_take_effect_and_no_sound_is_lost(ros):
    output = ros.collect(AudioDataStamped, OUTPUT)
    ros.start(NODE, motor_wait=1)
    publishers, count = connect(ros), len(SCENE.sound.samples)
    send(publishers)
    received(ros, output, count - 2000)
    assert ros.set(NODE, "ratios", RATIO_TEXT).successful
    send(publishers, shift=EPOCH + 10**10)
    second = received(ros, output, 2 * count)[count:]
    expected = offline.denoise(SCENE, None, RATIOS)
    np.testing.assert_allclose(second, expected, atol=1e-3 * np.abs(expected).max())


def test_a_node_that_cannot_keep_up_counts_what_it_drops(ros):
    states = ros.collect(EgonoiseState, f"{NODE}/state")
    process = ros.start(NODE, queue_size=5)
    publisher = connect(ros)["audio"]
    sent = [event.message for event in scene_events([SCENE.sound], EPOCH) if event.topic == "audio"]
    publisher.publish(sent[0])
    ros.wait(lambda: states and states[-1].received, "the first message", 10)
    process.send_signal(signal.SIGSTOP)
    for message in sent[1:]:
        publisher.publish(message)
    process.send_signal(signal.SIGCONT)
    ros.wait(lambda: states[-1].received + states[-1].dropped == len(sent), "the counts to add up", 10)
    assert states[-1].dropped > 0


def test_the_spectrogram_shows_the_noise_going_and_the_harmonics(ros):
    pictures = ros.collect(Image, f"{NODE}/spectrogram")
    ros.start(NODE, ratios=RATIO_TEXT)
    publishers = connect(ros)
    ros.status("")
    send(publishers)
    ros.wait(lambda: pictures, "a picture", 20)
    ros.status("nothing more")
    picture = pictures[-1]
    assert (picture.encoding, picture.step) == ("rgb8", 3 * picture.width)
    before, after = np.array(picture.data).reshape(2, picture.height // 2, picture.width, 3)
    assert after.mean() < before.mean()
    marked = [(panel == (0, 255, 255)).all(axis=2).any() for panel in (before, after)]
    assert marked == [True, False]


@pytest.mark.parametrize(
    ("name", "value"), [("model", "dedrl_denoiser_node/models/euroc.safetensors"), ("audio_topic", "a?b")]
)
def test_a_bad_parameter_is_refused_at_the_start_by_name(ros, name, value):
    assert name in ros.refusal(NODE, **{name: value})
