import re

import numpy as np
import pytest
from bag_builder import START, Messages, write_bag
from scipy.spatial.transform import Rotation

from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.simulation import ImuErrors, simulate


def test_training_on_a_bag_finds_the_offset_the_mounting_and_the_bias(command, tmp_path):
    bias, make = np.array([0.02, -0.01, 0.03]), Messages()
    run = simulate("handheld", 40, rate=100, errors=ImuErrors(gyro_bias=tuple(bias)))
    times = START + (run.imu.stamps - run.imu.stamps[0]) / 1e9
    markers = Rotation.from_quat(np.roll(run.truth.attitudes, -1, axis=1)) * Rotation.from_euler("z", 90, degrees=True)
    entries = [
        ("/imu", t, make.imu(t, w, a)) for t, w, a in zip(times, run.imu.rates, run.imu.accelerations, strict=True)
    ]
    for time, turn in zip(times[::2] + 0.03, markers.as_quat()[::2], strict=True):
        entries.append(("/mocap", time, make.pose("PoseStamped", time, (0, 0, 0), turn)))
        entries.append(("/odom", time, make.pose("Odometry", time, (0, 0, 0), (0, 0, 0, 1))))
    bag = write_bag(tmp_path, "mcap", sorted(entries, key=lambda entry: entry[1]))
    training = ["gyro", "train", bag, "--steps", 10, "--out", tmp_path / "model"]

    assert "--truth-topic" in command(*training, check=False).stderr
    said = command(*training, "--truth-topic", "/mocap").stdout
    offset, angle = re.search(r"([\d.]+) ms late, and its mounting rotation is ([\d.]+)°", said).groups()
    assert (float(offset), float(angle)) == pytest.approx((30, 90), abs=1)
    np.testing.assert_allclose(load_model(str(tmp_path / "model")).calibration.gyro_bias, bias, atol=5e-4)
