import array

import numpy as np
import pytest
from bag_builder import START, Messages

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.motors import MotorDecoder

make = Messages()


def test_positions_and_velocities_in_the_arrays_of_rclpy():
    message = make.joints(START + 0.5, "ab", velocity=[np.nan, np.inf])
    message.position = array.array("d", [1, 2])
    motors = MotorDecoder().feed(message, START + 9)
    assert (motors.names, motors.units) == (("a", "b", "a", "b"), ("rad", "rad", "rad/s", "rad/s"))
    assert motors.times.tolist() == [START + 0.5]
    np.testing.assert_array_equal(motors.values, [[1, 2, np.nan, np.nan]])


def test_an_array_of_the_wrong_size_is_left_out_and_reported_for_a_while():
    decoder = MotorDecoder()
    assert decoder.feed(make.joints(START, "ab", [1, 2], [1, 2, 3, 4]), START).units == ("rad", "rad")
    assert [finding.code for finding in decoder.findings()] == ["joint_array_size"]
    assert decoder.feed(make.joints(START + 9, "ab"), START + 9) is None
    assert decoder.findings() == []


def test_arrival_stands_in_for_a_zero_stamp_on_the_stamps_clock():
    decoder = MotorDecoder()
    times = [decoder.feed(make.joints(stamp, "a", [0]), START + k).times[0] for k, stamp in enumerate([0, 50, 0])]
    assert times == [START, 50, 51]


def test_speed_controllers():
    status = MotorDecoder().feed(make.esc_status(START, [5000, -6000]), 0)
    assert (status.names, status.units, status.values.tolist()) == (("esc1", "esc2"), ("rpm", "rpm"), [[5000, -6000]])
    telemetry = MotorDecoder().feed(make.esc_telemetry([START - 1] * 4 + [START] * 4, range(8)), 0)
    np.testing.assert_array_equal(telemetry.values, [[np.nan] * 4 + [4, 5, 6, 7]])


def test_too_many_joints_are_refused():
    with pytest.raises(RecordingError, match="65 motors, and the limit is 64"):
        MotorDecoder().feed(make.joints(START, map(str, range(65)), range(65)), START)
