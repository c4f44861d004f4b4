import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from bag_builder import START, Messages, compressed, hum, pieces, write_bag
from rosbags.highlevel import AnyReader
from rosbags.typesys import get_types_from_msg

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages import pcm
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import open_recording
from selfnoise_common.recordings.bags.types import typestore
from selfnoise_common.samples import Sound

FORMS = ["bag", "bag+bz2", "bag+lz4", "mcap", "mcap+storage", "mcap+file", "db3", "db3+message", "db3+file"]
make = Messages()


def imu_bag(folder, form, count=600):
    """Sample k has the rate k about x, and a camera's worth of noise lies between."""
    make, random, entries = Messages(form.startswith("bag")), np.random.default_rng(0), []
    for k in range(count):
        time = START + k / 128
        entries.append(("/imu0", time + 0.01, make.imu(time, (k, 1, 2), (3, 4, 5), "frame" * (1 + k // 100 % 3))))
        if k % 10 == 0:
            image = np.frombuffer(random.bytes(8000), np.uint8)
            entries.append(("/cam0", time, make.make("sensor_msgs/CompressedImage", make.header(time), "png", image)))
    return write_bag(folder, form, entries)


def data_file(path):
    return path if path.is_file() else next(file for file in path.iterdir() if file.name != "metadata.yaml")


@pytest.mark.parametrize("form", FORMS)
def test_imu_from_every_form(tmp_path, form, caplog):
    path = imu_bag(tmp_path, form)
    for recording in open_recording(path), open_recording(data_file(path)):
        imu = recording.imu()
        assert imu.stamps.tolist() == [int(START) * 10**9 + k * 7_812_500 for k in range(600)]
        assert np.hstack([imu.rates, imu.accelerations]).tolist() == [[k, 1, 2, 3, 4, 5] for k in range(600)]
        assert (imu.frame, recording.contents, recording.truth()) == ("frame", {"imu"}, None)
    assert not caplog.text


@pytest.mark.parametrize("zeros", [0, 9000])
@pytest.mark.parametrize("form", FORMS)
def test_a_bag_cut_short_gives_its_intact_part(tmp_path, form, zeros, caplog):
    file = data_file(path := imu_bag(tmp_path, form))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4] + bytes(zeros))
    (path / "metadata.yaml").unlink() if path.is_dir() else None
    rates = open_recording(path).imu().rates[:, 0]
    assert 300 < len(rates) < 500
    assert rates.tolist() == list(range(len(rates)))
    assert [f"intact part, {len(rates)} messages" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize("form", ["bag", "bag+lz4", "mcap", "mcap+storage", "db3"])
def test_damage_anywhere_gives_data_or_one_line(tmp_path, form):
    file = data_file(imu_bag(tmp_path, form, 30))
    whole, random, outcomes = file.read_bytes(), np.random.default_rng(0), set()
    for place in (
        np.geomspace(1, len(whole) - 1, 40).astype(int).tolist() + random.integers(len(whole), size=40).tolist()
    ):
        for damaged in whole[:place], whole[:place] + random.bytes(8) + whole[place + 8 :]:
            file.write_bytes(damaged)
            try:
                outcomes.add(0 < len(open_recording(file).imu().stamps) <= 30)
            except RecordingError as error:
                outcomes.add(str(file) in str(error) or "limit" in str(error))
    assert outcomes == {True}


def test_the_log_of_a_crashed_sqlite_bag_is_applied_to_a_copy(tmp_path):
    path = imu_bag(tmp_path, "db3", 10)
    with closing(sqlite3.connect(data_file(path), isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM messages")
        crashed = shutil.copytree(path, tmp_path / "crashed?#")
    before = {file: file.read_bytes() for file in crashed.iterdir()}
    assert len(open_recording(crashed).imu().stamps) == 20
    assert {file: file.read_bytes() for file in crashed.iterdir()} == before


def test_the_parts_of_a_split_bag_are_read_in_order(tmp_path):
    (tmp_path / "split").mkdir()
    for part in 2, 10:
        bag = write_bag(tmp_path / str(part), "mcap", [("/imu", part, make.imu(part, (0, 0, 0)))])
        data_file(bag).rename(tmp_path / f"split/split_{part}.mcap")
    assert open_recording(tmp_path / "split").imu().stamps.tolist() == [2 * 10**9, 10 * 10**9]


def test_topics_are_chosen_only_when_that_is_clear(tmp_path):
    message = make.imu(0, (0, 0, 0))
    lone = open_recording(write_bag(tmp_path / "a", "db3", [("/imu", 7, message), ("/imu/data_denoised", 8, message)]))
    assert lone.imu().stamps.tolist() == [7 * 10**9]  # its arrival, for want of a stamp
    pair = open_recording(write_bag(tmp_path / "b", "db3", [("/left", 1, message), ("/right", 2, message)]))
    assert pair.imu("right").stamps.tolist() == [2 * 10**9]
    with pytest.raises(RecordingError, match="several IMU topics; choose one of /left, /right"):
        pair.imu()
    with pytest.raises(RecordingError, match="no topic /imu; its IMU topics are /left, /right"):
        pair.imu("/imu")
    with pytest.raises(RecordingError, match=r"no audio topic; it has /left \(Imu\)"):
        pair.scene()


@pytest.mark.parametrize("form", ["bag", "db3"])
@pytest.mark.parametrize("kind", ["PoseStamped", "Odometry", "TransformStamped"])
def test_truth(tmp_path, form, kind):
    entries = [("/vicon", k, Messages(form == "bag").pose(kind, k, (k, 2, 3), (0, 0, 0.6, 0.8))) for k in (1, 2)]
    truth = open_recording(write_bag(tmp_path, form, entries)).truth()
    assert (truth.stamps.tolist(), truth.positions.tolist()) == ([10**9, 2 * 10**9], [[1, 2, 3], [2, 2, 3]])
    np.testing.assert_allclose(truth.attitudes, [[0.8, 0, 0, 0.6]] * 2)


@pytest.mark.parametrize("form", ["bag", "db3"])
@pytest.mark.parametrize("driver", ["audio_capture", "mgonzs13", "nao"])
def test_a_scene_with_a_lost_chunk_and_late_motors_written_topic_by_topic(tmp_path, form, driver):
    make, samples = Messages(form == "bag"), pcm.quantize(hum(48000, 2), 16).astype(np.int16)
    entries = [("/audio_info", START + 1.9, make.info(48000))] if driver == "audio_capture" else []
    for k, chunk in enumerate(pieces(samples, 6000)):
        start, end = START + k / 8, START + (k + 1) / 8
        if k != 4 and driver == "audio_capture":
            entries += [("/audio", end, make.audio(chunk)), ("/audio_stamped", end, make.audio(chunk, start))]
        elif k != 4 and driver == "nao":
            entries.append(("/audio", end, make.nao(end, np.repeat(chunk, 4))))
        elif k != 4:
            entries.append(("/audio", end, make.mgonzs13(start, chunk[:, None], 8, 48000)))
    entries += [("/esc", START + k / 64 + 0.3, make.esc_status(START + k / 64, [k])) for k in range(128)]
    recording = open_recording(write_bag(tmp_path, form, entries))
    for block in recording.scene_blocks():
        if not isinstance(block, Sound):
            latest = block.times[-1]
        else:
            assert latest == min(block.time + 1 / 8, START + 127 / 64)
    scene = recording.scene()
    assert (scene.sound.samples * 32768 == np.delete(samples, range(24000, 30000))).all()
    heard = scene.sound.time + np.array([16, 64 - 8]) / 64
    assert np.interp(heard, scene.motors.times, scene.motors.values[:, 0]).tolist() == [16, 64]
    assert recording.scene(SceneSettings(motor_topic="none")).motors is None


def test_mp3_with_no_info(tmp_path, caplog):
    chunks = pieces(compressed(hum(44100, 2), 44100), 700)
    entries = [("/audio", START + 2 * k / len(chunks), make.audio(chunk)) for k, chunk in enumerate(chunks)]
    sound = open_recording(write_bag(tmp_path, "db3", entries)).scene().sound
    assert (sound.rate, caplog.text) == (44100, "")
    np.testing.assert_allclose(sound.samples[1105:][5000:80000], hum(44100, 2)[5000:80000], atol=0.03)


def test_joints_split_over_publishers_are_matched_by_name(tmp_path):
    entries = [
        ("/joint_states", 1.25, make.joints(1.25, "ab", [1, 2])),
        ("/joint_states", 1.5, make.joints(1.5, "cb", [3, 4])),
        ("/audio", 2, make.mgonzs13(1, np.ones((16000, 1), np.int16), 8)),
    ]
    motors = open_recording(write_bag(tmp_path, "mcap", entries)).scene().motors
    assert motors.names == ("a", "b", "c")
    np.testing.assert_array_equal(motors.values, [[1, 2, np.nan], [np.nan, 4, 3]])


def test_the_types_equal_those_in_interfaces():
    files = list((Path(__file__).parents[2] / "interfaces").glob("*/*/msg/*.msg"))
    assert len(files) == 13
    for file in files:
        name = f"{file.parts[-3]}/msg/{file.stem}"
        known = typestore(False, file.parts[-4] == "mgonzs13").fielddefs[name]
        assert get_types_from_msg(file.read_text(), name)[name][1] == known[1]


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("ardrone_imu.bag", "/ardrone/imu"),
        ("SO_bag", "/coug2/modem_imu"),
        ("magsweep", "/imu/data_raw"),
        ("imu_recording", "/logic_tube/imu"),
    ],
)
def test_real_bags_agree_with_rosbags(data, name, topic, caplog):
    with AnyReader([data / "bags" / name], default_typestore=typestore(False)) as reader:
        connections = [connection for connection in reader.connections if connection.topic == topic]
        entries = [(time, reader.deserialize(raw, link.msgtype)) for link, time, raw in reader.messages(connections)]
    imu, messages = open_recording(data / "bags" / name).imu(topic), [message for _, message in entries]
    assert imu.stamps.tolist() == [one.header.stamp.sec * 10**9 + one.header.stamp.nanosec or t for t, one in entries]
    assert imu.rates[:, 0].tolist() == [one.angular_velocity.x for one in messages]
    assert imu.accelerations[:, 2].tolist() == [one.linear_acceleration.z for one in messages]
    assert not caplog.text


def test_real_audio_without_info(data):
    tone = open_recording(data / "bags/audio_300hz.bag").scene().sound
    peak = np.abs(np.fft.rfft(tone.samples)).argmax() * tone.rate / len(tone.samples)
    assert peak == pytest.approx(300, abs=3)
    # Its speech comes at 16,000 samples a second, between stretches of zeros that come at 24,000.
    assert open_recording(data / "bags/may_i_help_you.bag").scene().sound.rate == 16000
