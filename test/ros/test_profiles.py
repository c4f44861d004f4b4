"""Each profile against publishers that send what its drivers send: topics, types, QoS, rates and quirks."""

import io
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from audio_common_msgs.msg import AudioData, AudioDataStamped, AudioInfo
from mavros_msgs.msg import ESCStatus, ESCStatusItem, ESCTelemetry, ESCTelemetryItem
from naoqi_bridge_msgs.msg import AudioBuffer
from ros.harness import BEST_EFFORT, RELIABLE, joined
from scipy.spatial.transform import Rotation
from selfnoise.msg import EgonoiseState
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Header

from selfnoise_cli.demo.voice import babble
from selfnoise_common.messages.headers import stamp_ns
from selfnoise_common.ros.stamps import to_stamp

SECONDS = 4
SIDED = "ShoulderPitch ShoulderRoll ElbowYaw ElbowRoll WristYaw Hand HipRoll HipPitch KneePitch AnklePitch AnkleRoll"
LOLA_JOINTS = ["HeadYaw", "HeadPitch", "LHipYawPitch"] + [side + joint for side in "LR" for joint in SIDED.split()]
NAOQI_JOINTS = [*LOLA_JOINTS, "RHipYawPitch"] + [f"{s}Finger{f}{n}" for s in "LR" for f in "12" for n in "123"]
SPEECH = 0.03 * babble(SECONDS, 16000)


def noisy(fundamental):
    """Speech under a motor's harmonics."""
    phase = 2 * np.pi * fundamental * np.arange(len(SPEECH)) / 16000
    return SPEECH + 0.03 * sum(np.sin(order * phase + order**2) for order in range(1, 7))


def speech_gain(output):
    """SNR gained in dB, with the output's delay (an MP3 codec's) taken out."""
    padded = np.pad(output / 32768, (0, len(SPEECH)))
    lag = max(range(1200), key=lambda lag: SPEECH @ padded[lag : lag + len(SPEECH)])
    return 10 * np.log10(np.sum((noisy(200) - SPEECH) ** 2) / np.sum((padded[lag : lag + len(SPEECH)] - SPEECH) ** 2))


def header(seconds, frame=""):
    return Header(stamp=to_stamp(round(seconds * 1e9)), frame_id=frame)


def now(ros):
    return ros.node.get_clock().now().nanoseconds / 1e9


def perform(ros, schedule):
    """Publish (time, publisher, message) entries at their times."""
    for when, publisher, message in sorted(schedule, key=lambda entry: entry[0]):
        ros.pause(when - now(ros))
        publisher.publish(message)


def moving_shoulder(publisher, names, start, rate, velocity):
    for elapsed in np.arange(0, SECONDS, 1 / rate):
        positions = [(name == "RShoulderPitch") * (elapsed - 2) * 0.9 for name in names]
        message = JointState(header=header(start + elapsed), name=names, position=positions, velocity=velocity)
        yield start + elapsed, publisher, message


def captured(ros, audio, samples, start, coding):
    """audio_capture's topics: 10 ms of PCM or one MP3 frame to a message, and an info that comes late."""
    info = AudioInfo(channels=1, sample_rate=16000, sample_format="S16LE", bitrate=128, coding_format=coding)
    levels = (samples * 32768).astype("<i2")
    chunks = [chunk.tobytes() for chunk in levels.reshape(-1, 160)]
    if coding == "mp3":
        with av.open(io.BytesIO(), "w", "mp3") as container:
            stream = container.add_stream("libmp3lame", 16000, layout="mono", bit_rate=128_000)
            frame = av.AudioFrame.from_ndarray(levels[None], "s16", "mono")
            frame.rate = 16000
            chunks = [bytes(packet) for packet in [*stream.encode(frame), *stream.encode(None)]]
    step = 0.036 if coding == "mp3" else 0.01
    infos = ros.node.create_publisher(AudioInfo, "audio/audio_info", 1)
    yield start + 3, infos, info
    for number, chunk in enumerate(chunks, 1):
        yield start + number * step, audio, AudioData(data=chunk)


def fundamentals(states):
    """Those of a state from the midst of the run."""
    state = [state for state in states if state.received][1]
    return {name: value for name, value in zip(state.motors, state.fundamentals, strict=True) if value}


@pytest.mark.parametrize(
    ("profile", "topic", "qos", "rate", "unknown"),
    [
        ("nao", "naoqi_driver/imu/torso", RELIABLE, 10, 3),
        ("nao_lola", "imu", RELIABLE, 83, 1),
        ("drone", "mavros/imu/data_raw", BEST_EFFORT, 50, 1),
    ],
)
def test_the_imu_gives_an_attitude(ros, profile, topic, qos, rate, unknown):
    output = ros.collect(Imu, "imu/data_denoised")
    ros.start("dedrl_denoiser_node", profile)
    publisher, tilt = ros.publisher(Imu, topic, qos, ["imu/data_denoised"]), Rotation.from_euler("x", 0.3)
    for index in range(2 * rate + 1):
        message = Imu(header=header(100 + index / rate, "base_link"))
        turn, push = message.angular_velocity, message.linear_acceleration
        (turn.x, turn.y, turn.z), (push.x, push.y, push.z) = tilt.inv().apply([[0, 0, 0.5], [0, 0, 9.81]]).tolist()
        for name in ("orientation", "angular_velocity", "linear_acceleration")[:unknown]:
            getattr(message, f"{name}_covariance")[0] = -1
        publisher.publish(message)
        ros.wait(lambda: len(output) > index, "the output", 20)  # noqa: B023
    last, q = output[-1], output[-1].orientation
    np.testing.assert_allclose(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_euler("xyz"), [0.3, 0, 1], atol=0.02)
    assert last.orientation_covariance[0] > 0 < last.angular_velocity_covariance[0]
    assert last.linear_acceleration_covariance[0] == 0


def test_naoqi_driver(ros):
    output, states = ros.collect(AudioDataStamped, "audio_denoised"), ros.collect(EgonoiseState, "egonoise_node/state")
    ros.start("egonoise_node", "nao")
    joints = ros.publisher(JointState, "joint_states")
    audio = ros.publisher(AudioBuffer, "naoqi_driver/audio", outputs=["audio_denoised"])
    fundamental, start = 150.27 / 2 * 0.9, now(ros) + 0.5
    channels = np.zeros((SECONDS * 48000, 4), np.int16)
    channels[:, 2] = soxr.resample(noisy(fundamental), 16000, 48000) * 32768  # only the front left microphone hears
    schedule = list(moving_shoulder(joints, NAOQI_JOINTS, start, 50, [np.nan] * len(NAOQI_JOINTS)))
    for first in range(0, len(channels), 4096):
        chunk = channels[first : first + 4096]
        end = start + (first + len(chunk)) / 48000
        buffer = AudioBuffer(header=header(end), frequency=48000, channel_map=[3, 5, 0, 2], data=chunk.ravel().tolist())
        schedule.append((end, audio, buffer))
    perform(ros, schedule)
    ros.wait(lambda: len(joined(output)) == len(channels), "the output", 20)

    assert stamp_ns(output[0]) / 1e9 == pytest.approx(start, abs=1e-3)
    assert fundamentals(states) == pytest.approx({"RShoulderPitch": fundamental}, rel=0.05)
    assert speech_gain(soxr.resample(joined(output).astype(float), 48000, 16000)) > 6


def test_nao_lola_with_pcm_from_audio_capture(ros):
    output, states = ros.collect(AudioData, "audio_denoised"), ros.collect(EgonoiseState, "egonoise_node/state")
    ros.start("egonoise_node", "nao_lola")
    joints = ros.publisher(JointState, "joint_states")
    audio = ros.publisher(AudioData, "audio/audio", outputs=["audio_denoised"])
    fundamental, start = 150.27 / 2 * 0.9, now(ros) + 0.5
    perform(
        ros,
        [
            *moving_shoulder(joints, LOLA_JOINTS, start, 83, []),
            *captured(ros, audio, noisy(fundamental), start, "wave"),
        ],
    )
    ros.wait(lambda: len(joined(output)) == len(SPEECH), "the output", 20)

    assert fundamentals(states) == pytest.approx({"RShoulderPitch": fundamental}, rel=0.05)
    assert speech_gain(joined(output)) > 6


@pytest.mark.parametrize("autopilot", ["PX4", "ArduPilot"])
def test_mavros_with_mp3_from_audio_capture(ros, autopilot):
    output, states = ros.collect(AudioData, "audio_denoised"), ros.collect(EgonoiseState, "egonoise_node/state")
    ros.start("egonoise_node", "drone")
    status = ros.publisher(ESCStatus, "mavros/esc_status/status")
    telemetry = ros.publisher(ESCTelemetry, "mavros/esc_telemetry/telemetry")
    audio = ros.publisher(AudioData, "audio/audio", outputs=["audio_denoised"])
    start = now(ros) + 0.5
    schedule = list(captured(ros, audio, noisy(200), start, "mp3"))
    for when in start + np.arange(0, SECONDS, 0.1):
        if autopilot == "PX4":
            items = [ESCStatusItem(header=header(when), rpm=6000)] * 4
            schedule.append((when, status, ESCStatus(header=header(when), esc_status=items)))
        else:
            items = [ESCTelemetryItem(header=header(when), rpm=6000)] * 4
            schedule.append((when, telemetry, ESCTelemetry(header=header(when), esc_telemetry=items)))
    perform(ros, schedule)
    ros.wait(lambda: len(joined(output)) >= len(SPEECH), "the output", 20)

    assert fundamentals(states) == pytest.approx({f"esc{number}": 200 for number in range(1, 5)}, rel=0.02)
    assert speech_gain(joined(output)) > 6


def test_the_other_audio_common_in_an_overlay_of_its_own():
    overlay = Path(os.environ.get("SELFNOISE_WORKSPACE", ""), "install-mgonzs13/local_setup.bash")
    if not overlay.exists():
        pytest.skip("needs the overlay that scripts/test builds")
    script = 'source "$0" && exec "$1" -m pytest -q -p no:cacheprovider test/ros/overlay_mgonzs13.py'
    line = ["bash", "-c", script, overlay, sys.executable]
    result = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert "1 passed" in result.stdout, result.stdout + result.stderr
