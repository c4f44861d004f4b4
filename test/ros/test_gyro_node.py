import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import DescribeParameters
from rclpy.time import Time
from ros.harness import BEST_EFFORT, RELIABLE, rates_and_attitudes
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from selfnoise.msg import GyroState
from sensor_msgs.msg import Imu
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.node_settings import GyroNodeSettings
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.simulation import simulate
from selfnoise_cli.demo.robot import write_imu
from selfnoise_cli.player.events import imu_events
from selfnoise_cli.player.processes import command_line, running
from selfnoise_common.messages.headers import stamp_ns

NODE = "dedrl_denoiser_node"
OUTPUT = "imu/data_denoised"
IMU = simulate("handheld", seconds=3, rate=100).imu


def messages(imu=IMU):
    return [event.message for event in imu_events([imu])]


def send(ros, publisher, output, batch):
    """Publish a few at a time, which even a best-effort link keeps up with, and return the answers."""
    before = len(output)
    for count, message in enumerate(batch, 1):
        publisher.publish(message)
        if count % 20 == 0 or count == len(batch):
            ros.wait(lambda: len(output) == before + count, "the output", 20)  # noqa: B023
    return output[before:]


def expected(imu=IMU):
    estimate = GyroDenoiser().process(imu)
    return np.hstack([estimate.rate, estimate.attitude])


def test_a_real_flight_comes_out_as_the_command_writes_it(ros, data, command, tmp_path):
    flight = data / "euroc/MH_04_difficult.zip"
    command("gyro", "denoise", flight, "--model", "euroc", "--out", tmp_path / "out.csv")
    stamps = np.loadtxt(tmp_path / "out.csv", np.int64, delimiter=",", skiprows=1, usecols=0)
    values = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[:, 1:]
    output, truth = ros.collect(Imu, OUTPUT), ros.collect(PoseStamped, "imu/attitude_true")
    clock = ros.collect(Clock, "clock")
    ros.start(NODE, "euroc", queue_size=4000)
    ros.play(flight, "--speed", 8)
    ros.wait(lambda: output and stamp_ns(output[-1]) == stamps[-1], "the output", 60)

    assert [stamp_ns(message) for message in output] == stamps.tolist()
    np.testing.assert_allclose(rates_and_attitudes(output), values, atol=1e-8)
    assert (
        stamps[0]
        <= Time.from_msg(clock[0].clock).nanoseconds
        < Time.from_msg(clock[-1].clock).nanoseconds
        <= stamps[-1]
    )
    last = truth[-1].pose.orientation
    estimate = values[np.searchsorted(stamps, stamp_ns(truth[-1])), 3:]
    assert np.degrees(2 * np.arccos(abs(estimate @ [last.w, last.x, last.y, last.z]))) < 10


@pytest.mark.parametrize("qos", [RELIABLE, BEST_EFFORT], ids=["reliable", "best effort"])
def test_it_answers_any_publisher_and_starts_afresh_on_a_loop_or_a_reset(ros, qos):
    output, poses = ros.collect(Imu, OUTPUT), ros.collect(PoseStamped, "imu/attitude")
    process = ros.start(NODE, fixed_frame="world")
    publisher = ros.publisher(Imu, "imu/data", qos, [OUTPUT, "imu/attitude"])
    sent = messages()
    for _ in range(2):
        answers = send(ros, publisher, output, sent)
        np.testing.assert_array_equal(rates_and_attitudes(answers), expected())
    assert [answer.header for answer in answers] == [message.header for message in sent]
    ros.wait(lambda: len(poses) == len(output), "the poses")
    assert (poses[-1].header.frame_id, poses[-1].header.stamp) == ("world", sent[-1].header.stamp)
    assert poses[-1].pose.orientation == output[-1].orientation

    assert ros.call(Trigger, f"{NODE}/reset", Trigger.Request()).success
    for message in sent:
        message.header.stamp.sec += 3
    np.testing.assert_allclose(rates_and_attitudes(send(ros, publisher, output, sent)), expected(), atol=1e-9)

    assert "torch" not in Path(f"/proc/{process.pid}/maps").read_text()
    process.send_signal(signal.SIGINT if qos is RELIABLE else signal.SIGTERM)
    assert process.wait(20) == 0
    assert "Traceback" not in ros.log


def test_frames_follow_the_parameters_of_imu_filter_madgwick(ros):
    output, transforms = ros.collect(Imu, OUTPUT), ros.collect(TFMessage, "tf")
    ros.start(NODE)
    publisher = ros.publisher(Imu, "imu/data", outputs=[OUTPUT])
    enu = send(ros, publisher, output, messages())[-1]
    assert not transforms
    for name, value in (("publish_tf", True), ("reverse_tf", True), ("world_frame", "ned")):
        assert ros.set(NODE, name, value).successful
    ros.pause(0.5)
    ned = send(ros, publisher, output, messages())[-1]
    ros.wait(lambda: transforms and transforms[-1].transforms[0].header.stamp == ned.header.stamp, "the transforms")

    def matrix(q):
        return Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()

    flip = np.diag([1, -1, -1])
    np.testing.assert_allclose(matrix(ned.orientation), flip @ matrix(enu.orientation), atol=1e-12)
    covariances = [message.orientation_covariance.reshape(3, 3) for message in (enu, ned)]
    np.testing.assert_allclose(covariances[1], flip @ covariances[0] @ flip)
    (transform,) = transforms[-1].transforms
    assert (transform.header.frame_id, transform.child_frame_id) == (IMU.frame, "odom")
    np.testing.assert_allclose(matrix(transform.transform.rotation), matrix(ned.orientation).T, atol=1e-12)


def test_parameters_are_described_and_a_refused_change_leaves_it_working(ros):
    output, states = ros.collect(Imu, OUTPUT), ros.collect(GyroState, f"{NODE}/state")
    ros.start(NODE, constant_dt=0)
    names = [*GyroNodeSettings.declarations(), *GyroSettings.declarations()]
    described = ros.call(DescribeParameters, f"{NODE}/describe_parameters", DescribeParameters.Request(names=names))
    assert all(descriptor.description for descriptor in described.descriptors)
    assert described.descriptors[names.index("constant_dt")].floating_point_range[0].to_value == 1

    bad = [("model", "absent.safetensors"), ("constant_dt", 7), ("constant_dt", "x"), ("world_frame", "up")]
    for name, value in [*bad, ("imu_topic", "other"), ("fixed_frame", "")]:
        result = ros.set(NODE, name, value)
        assert not result.successful
        assert name in result.reason
    publisher = ros.publisher(Imu, "imu/data", outputs=[OUTPUT])
    np.testing.assert_array_equal(rates_and_attitudes(send(ros, publisher, output, messages())), expected())

    assert ros.set(NODE, "model", "tumvi").successful
    send(ros, publisher, output, messages()[:5])
    ros.wait(lambda: states and states[-1].model == "tumvi" and states[-1].model_in_use, "the new model", 10)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"model": "egonoise_node/models/network.safetensors"}, "model: .* of kind 'audio'"),
        ({"queue_size": 0}, "queue_size must be from 1"),
        ({"publish_fts": True}, "did you mean 'publish_tf'"),
    ],
)
def test_a_bad_parameter_is_refused_at_the_start_by_name(ros, parameters, words):
    assert re.search(words, ros.refusal(NODE, **parameters))


@pytest.mark.parametrize("words", [["--nonsense"], ["-p", "model"], ["--params-file", "absent.yaml"]])
def test_bad_ros_arguments_get_one_line(ros, words):
    result = subprocess.run([*ros.line(NODE), *words], capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("selfnoise: bad --ros-args")
    assert "Traceback" not in result.stderr


def test_a_looping_player_with_simulated_time_gives_each_pass_the_same_result(ros, tmp_path):
    write_imu(tmp_path / "a folder", simulate("handheld", seconds=3, rate=100))
    output, count = ros.collect(Imu, OUTPUT), len(IMU.stamps)
    ros.start(NODE, use_sim_time=True, queue_size=4000)
    words = ["play", tmp_path / "a folder", "--loop", "--speed=4"]
    with running(command_line("selfnoise", ros.namespace, arguments=words)):
        ros.wait(lambda: len(output) >= 2 * count, "two passes", 120)
    first, second = rates_and_attitudes(output[: 2 * count]).reshape(2, count, -1)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, expected(), atol=1e-6)


def test_of_several_topics_it_takes_the_first_that_is_alive(ros):
    output, sent = ros.collect(Imu, OUTPUT), messages()
    ros.start(NODE, imu_topic="best spare")
    best, spare = (ros.publisher(Imu, topic, outputs=[OUTPUT]) for topic in ("best", "spare"))
    send(ros, spare, output, sent[:10])
    send(ros, best, output, sent[10:20])
    spare.publish(sent[20])
    ros.status("nothing more")
    assert len(output) == 20
    assert send(ros, spare, output, sent[21:22])[0].header == sent[21].header


def test_silence_names_the_topic_and_a_likely_one(ros):
    ros.node.create_publisher(Imu, "mavros/imu/data_raw", 1)
    ros.start(NODE)
    status = ros.status("mavros/imu/data_raw", seconds=5)
    assert status.level == DiagnosticStatus.WARN
    assert f"nothing has arrived on {ros.namespace}/imu/data" in status.message
    assert status.message in ros.log


def test_a_node_that_cannot_keep_up_drops_the_oldest_and_counts_them(ros):
    output, states = ros.collect(Imu, OUTPUT), ros.collect(GyroState, f"{NODE}/state")
    process = ros.start(NODE, queue_size=5)
    publisher, sent = ros.publisher(Imu, "imu/data", outputs=[OUTPUT]), messages()
    send(ros, publisher, output, sent[:1])
    process.send_signal(signal.SIGSTOP)
    for message in sent[1:]:
        publisher.publish(message)
    process.send_signal(signal.SIGCONT)
    ros.status("cannot keep up")
    ros.wait(lambda: states and states[-1].received + states[-1].dropped == len(sent), "the counts to add up", 10)
    assert states[-1].dropped > 0
    assert output[-1].header == sent[-1].header


def test_the_wrong_unit_is_an_error_and_the_attitude_is_marked_unusable(ros):
    output = ros.collect(Imu, OUTPUT)
    ros.start(NODE)
    imu = simulate("handheld", seconds=12, rate=50).imu
    imu.rates[:] = np.degrees(imu.rates)
    publisher, sent = ros.publisher(Imu, "imu/data", outputs=[OUTPUT]), messages(imu)
    send(ros, publisher, output, sent[:-1])
    assert ros.status("rate_unit").level == DiagnosticStatus.ERROR
    assert send(ros, publisher, output, sent[-1:])[0].orientation_covariance[0] == -1


def test_without_stamps_it_goes_by_arrival(ros):
    output = ros.collect(Imu, OUTPUT)
    ros.start(NODE)
    publisher, message = ros.publisher(Imu, "imu/data", outputs=[OUTPUT]), Imu()
    message.angular_velocity.z, message.linear_acceleration.z = 0.5, 9.81
    clock = ros.node.get_clock()
    start = clock.now()
    for _ in range(40):
        seconds = (clock.now() - start).nanoseconds / 1e9
        publisher.publish(message)
        ros.pause(0.05)
    ros.wait(lambda: len(output) == 40, "the output", 20)
    last = output[-1].orientation
    assert 2 * np.arctan2(last.z, last.w) == pytest.approx(0.5 * seconds, rel=0.25)
    ros.status("no stamps")
