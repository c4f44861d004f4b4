import numpy as np
import pytest
import soundfile
from bag_builder import START, hum
from rosbags.highlevel import AnyReader

from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.recordings import open_recording
from selfnoise_common.recordings.writers import write_attitudes, write_sound
from selfnoise_common.samples import ImuSamples, Sound


def attitudes(count):
    random = np.random.default_rng(0)
    stamps = 1403636579758555391 + 5_000_001 * np.arange(count)
    return ImuSamples(stamps, *random.normal(size=(2, count, 3)), "torso"), random.normal(size=(count, 4))


def test_csv(tmp_path):
    imu, wxyz = attitudes(50)
    write_attitudes(tmp_path / "out.csv", [(imu, wxyz)] * 2)
    header, *rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert header == ["timestamp [ns]", "wx", "wy", "wz", "qw", "qx", "qy", "qz"]
    assert [int(row[0]) for row in rows] == imu.stamps.tolist() * 2
    np.testing.assert_allclose(np.array(rows, float)[50:, 1:], np.hstack([imu.rates, wxyz]), rtol=1e-11)


@pytest.mark.parametrize("ending", ["bag", "mcap", "db3"])
def test_imu_bags_open_in_rosbags_and_keep_their_order_when_time_goes_back(tmp_path, ending):
    imu, wxyz = attitudes(1600)
    write_attitudes(path := tmp_path / f"out.{ending}", [(imu, wxyz)] * 2)
    with AnyReader([path]) as reader:
        assert {name: topic.msgcount for name, topic in reader.topics.items()} == {"/imu/data_denoised": 3200}
        messages = [reader.deserialize(raw, connection.msgtype) for connection, _, raw in reader.messages()]
    assert [[one.orientation.w, one.orientation.z] for one in messages] == wxyz[:, [0, 3]].tolist() * 2
    back = open_recording(path).imu()
    assert (back.stamps.tolist(), back.rates.tolist(), back.frame) == (
        imu.stamps.tolist() * 2,
        imu.rates.tolist() * 2,
        "torso",
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW"])
def test_sound_comes_back_bit_for_bit(tmp_path, subtype):
    soundfile.write(tmp_path / "in.wav", 3 * hum(22050, 1), 22050, subtype)
    write_sound(tmp_path / "out.wav", open_recording(tmp_path / "in.wav").scene_blocks())
    info = soundfile.info(tmp_path / "out.wav")
    assert (info.samplerate, info.subtype) == (22050, subtype)
    assert (soundfile.read(tmp_path / "out.wav")[0] == soundfile.read(tmp_path / "in.wav")[0]).all()


@pytest.mark.parametrize(
    ("ending", "subtype"),
    [
        ("wav", "PCM_32"),
        ("flac", "FLOAT"),
        ("flac", "PCM_U8"),
        ("bag", "PCM_16"),
        ("mcap", "PCM_24"),
        ("db3", "PCM_16"),
    ],
)
@pytest.mark.parametrize("time", [0, START])
def test_loud_sound_is_clipped(tmp_path, ending, subtype, time, caplog):
    samples = 6 * hum(44100, 0.5).astype(np.float32)
    write_sound(tmp_path / f"out.{ending}", [Sound(samples, 44100, time, subtype)])
    back = open_recording(tmp_path / f"out.{ending}").scene().sound
    np.testing.assert_allclose(back.samples, np.clip(samples, -1, 1), atol=1 / 128)
    assert (back.rate, back.time, caplog.text) == (44100, 0 if ending in ("wav", "flac") else time, "")


@pytest.mark.parametrize("ending", ["csv", "wav", "bag", "mcap", "db3"])
def test_an_interruption_leaves_the_earlier_file_whole(tmp_path, ending):
    def blocks():
        yield Sound(np.zeros(99), 16000) if ending == "wav" else attitudes(9)
        raise KeyboardInterrupt

    (path := tmp_path / f"out.{ending}").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        (write_sound if ending == "wav" else write_attitudes)(path, blocks())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize("ending", ["wav", "FLAC", "ogg", "mp3", "aiff", "w64"])
def test_every_sound_format_reads_back_at_its_rate(tmp_path, ending):
    write_sound(path := tmp_path / f"out.{ending}", [Sound(np.sin(np.arange(16000) / 9) / 2, 16000)])
    samples, rate = soundfile.read(path)
    assert (rate, samples.std()) == (16000, pytest.approx(0.5**1.5, rel=0.1))


@pytest.mark.parametrize("ending", ["xlsx", "xi"])
@pytest.mark.parametrize("write", [write_attitudes, write_sound])
def test_an_unknown_ending_is_refused(tmp_path, write, ending):
    with pytest.raises(SelfnoiseError, match="must end in"):
        write(tmp_path / f"out.{ending}", [])
