import shutil
import tarfile
import zipfile
from decimal import Decimal

import numpy as np
import pytest
import soundfile
from bag_builder import hum

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import open_recording
from selfnoise_common.samples import Sound

STAMPS = [1403636579758555391 + 5_000_001 * k for k in range(2000)]


@pytest.fixture
def folder(tmp_path):
    """A recording with everything in it."""
    top = tmp_path / "flight"
    tables = {
        "mav0/imu0/data.csv": "".join(f"{stamp},1,2,3,4,5,6\n" for stamp in STAMPS),
        "mav0/mocap0/data.csv": "#t [ns],x,y,z,qw,qx,qy,qz\n9,1,2,3,0,1,0,0\n5,0,0,0,1.01,0,0,0\n7,0,0,0,0,0,0,0\n",
        "mav0/cam0/data.csv": "not read",
        "motors.csv": "time [s],knee [rad]\n" + "".join(f"{k / 100},{k}\n" for k in range(200)),
    }
    for name, text in tables.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    soundfile.write(top / "audio.flac", np.stack([hum(16000, 2, 0), hum(16000, 2, 1)], axis=1), 16000)
    return top


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar"])
def test_every_packing_gives_the_same_data(folder, tmp_path_factory, form, nested):
    path = folder.parent if nested else folder
    if form != "folder":
        path = shutil.make_archive(tmp_path_factory.mktemp("packed") / "flight", form, path)
    recording = open_recording(path)
    imu, truth, scene = recording.imu(), recording.truth(), recording.scene(SceneSettings(channel=1))
    assert recording.contents == {"imu", "truth", "sound", "motors"}
    assert imu.stamps.tolist() == STAMPS
    assert (imu.rates[0].tolist(), imu.accelerations[-1].tolist()) == ([1, 2, 3], [4, 5, 6])
    assert (truth.stamps.tolist(), truth.attitudes.tolist()) == ([5, 9], [[1, 0, 0, 0], [0, 1, 0, 0]])
    assert (scene.sound.rate, scene.sound.subtype) == (16000, "PCM_16")
    np.testing.assert_allclose(scene.sound.samples, hum(16000, 2, 1), atol=1e-4)
    assert scene.motors.values[:, 0].tolist() == list(range(200))


def test_each_sound_follows_the_motor_data_up_to_its_end(folder):
    latest, ends = None, []
    for block in open_recording(folder).scene_blocks():
        if isinstance(block, Sound):
            ends.append(latest)
        else:
            latest = block.times[-1]
    assert ends == [0.5, 1.0, 1.5, 1.99]


def test_lone_files(folder):
    assert open_recording(folder / "audio.flac").scene().motors is None
    assert open_recording(folder / "mav0/imu0/data.csv").imu().stamps.tolist() == STAMPS
    assert open_recording(folder / "mav0").contents == {"imu", "truth"}


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_a_truncated_archive(folder, form):
    path = folder.with_name(shutil.make_archive(folder, form, folder).rpartition("/")[2])
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(RecordingError, match="truncated"):
        open_recording(path).imu()


def test_a_tar_that_stops_between_members(folder):
    path = folder.with_name("cut.tar")
    with tarfile.open(path, "w") as archive:
        archive.add(folder / "audio.flac", "audio.flac")
        end = archive.offset
        archive.add(folder / "motors.csv", "motors.csv")
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(RecordingError, match="truncated"):
        open_recording(path)


def test_truncated_sound(folder, caplog):
    soundfile.write(folder / "cut.wav", hum(16000, 2), 16000)
    for path in folder / "audio.flac", folder / "cut.wav":
        path.write_bytes(path.read_bytes()[:32_044])
    with pytest.raises(RecordingError, match="truncated"):
        open_recording(folder).scene()
    assert len(open_recording(folder / "cut.wav").scene().sound.samples) == 16000
    assert "truncated: using the 1.0 s" in caplog.text


def test_mistakes_name_their_cause(folder):
    (folder / "empty.zip").touch()
    (folder / "notes.pdf").write_text("not a recording")
    soundfile.write(folder / "fast.wav", np.zeros(9), 384_000)
    soundfile.write(folder / "mute.wav", np.zeros(0), 16_000)
    shutil.copytree(folder, folder.with_name("other"))
    for path, cause in [
        (folder / "absent", "there is no recording"),
        (folder / "empty.zip", "is empty"),
        (folder / "mute.wav", "is empty"),
        (folder / "notes.pdf", "is not a recording"),
        (folder / "fast.wav", "384000 Hz"),
        (folder / "mav0/cam0", "holds no recording"),
        (folder / "mav0", "no sound"),
        (folder.parent, "2 recordings"),
    ]:
        with pytest.raises(RecordingError, match=cause):
            open_recording(path).scene()
    with pytest.raises(RecordingError, match=r"no /imu1; .* imu0"):
        open_recording(folder).imu("/imu1")
    with pytest.raises(RecordingError, match="no channel 2"):
        open_recording(folder).scene(SceneSettings(channel=2))
    with pytest.raises(RecordingError, match="part of the recording"):
        open_recording(folder).check_output(folder / "mav0/../audio.flac")
    (folder / "motors.csv").write_text("time [s],knee [rad]\n2,0\n0,0\n")
    with pytest.raises(RecordingError, match="goes back from 2 to 0 s"):
        open_recording(folder).scene()


@pytest.mark.parametrize("name", ["euroc/V1_01_easy", "tumvi_raw/room1", "fetch/03_um"])
def test_real_data_sets_keep_every_digit(data, name):
    path = data / f"{name}.zip"
    rows = [line.split(",") for line in zipfile.ZipFile(path).read("mav0/imu0/data.csv").decode().splitlines()[1:]]
    imu = open_recording(path).imu()
    assert imu.stamps.tolist() == [int(Decimal(row[0])) for row in rows]
    assert np.hstack([imu.rates, imu.accelerations]).tolist() == [list(map(float, row[1:])) for row in rows]
    assert (np.diff(open_recording(path).truth().stamps) > 0).all()


def test_a_motor_log_on_another_clock_is_refused(folder):
    (folder / "motors.csv").write_text("time [s],knee [rad]\n1800000000,0\n1800000000.01,1\n")
    with pytest.raises(RecordingError, match="after the sound has ended"):
        open_recording(folder).scene()


def test_an_output_may_not_become_a_second_sound(folder):
    for name in ("audio.wav", "audio.flac"):
        with pytest.raises(RecordingError, match="cannot write"):
            open_recording(folder).check_output(folder / name)
