import re
import subprocess

import soundfile

from selfnoise_common.recordings import open_recording


def test_the_simulated_robot_is_better_after_than_before(tmp_path):
    line = ["python", "-m", "selfnoise_cli.demo", "--speed", "4", "--out", tmp_path]
    said = subprocess.run(line, capture_output=True, text=True, timeout=900)
    assert said.returncode == 0, said.stderr
    (gyro_before, gyro_after), (audio_before, audio_after) = (
        map(float, pair) for pair in re.findall(r"(-?[\d.]+)(?:°| dB) before, (-?[\d.]+)", said.stdout)
    )
    assert gyro_after < gyro_before / 2
    assert audio_after > audio_before + 4
    assert soundfile.info(tmp_path / "before.wav").frames == soundfile.info(tmp_path / "after.wav").frames > 0
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_bag_whose_stamps_need_mending(data, tmp_path):
    bag = data / "bags/phidgets_imu_upside_down.bag"
    line = ["python", "-m", "selfnoise_cli.demo", bag, "--speed", "8", "--out", tmp_path]
    said = subprocess.run(line, capture_output=True, text=True, timeout=900)
    assert said.returncode == 0, said.stderr
    assert f"Gyro: {len(open_recording(bag).imu().stamps)} attitudes" in said.stdout
