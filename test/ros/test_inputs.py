"""How an input wakes its node, with a real node in this process."""

import math
import time

import pytest
from sensor_msgs.msg import Imu

from selfnoise_common.ros.feed import Wanted
from selfnoise_common.ros.inputs import Input, resolve_topics

TYPES = ["sensor_msgs/msg/Imu"]


def connect(ros, names, wanted):
    heard = []
    topics = resolve_topics(ros.node, "imu_topic", names)
    source = Input(ros.node, "imu_topic", topics, wanted, lambda message, _: heard.append(message.header.frame_id))
    return source, heard, [ros.publisher(Imu, topic) for topic in topics]


def send(publisher, *frames):
    for frame in frames:
        message = Imu()
        message.header.frame_id = frame
        publisher.publish(message)


def test_a_topic_that_stands_by_is_neither_lingered_on_nor_counted(ros):
    source, heard, (raw, fused) = connect(ros, "data_raw data", Wanted(TYPES, 2))
    send(raw, "raw")
    ros.wait(lambda: heard, "the first message", 20)
    source.linger(30)
    start = time.monotonic()
    for _ in range(2):
        send(fused, *["fused"] * 10)
        ros.pause(0.1)
    assert time.monotonic() - start < 30
    assert (heard, source.dropped) == (["raw"], 0)


def test_messages_that_wake_nobody_wait_in_order(ros):
    source, heard, (publisher,) = connect(ros, "data", Wanted(TYPES, 10))
    source.wake_on_messages(False)
    send(publisher, "a", "b")
    ros.pause(0.3)
    assert not heard
    source.wake_on_messages(True)
    send(publisher, "c")
    ros.wait(lambda: len(heard) == 3, "the messages", 20)
    assert heard == ["a", "b", "c"]


@pytest.mark.parametrize("second_topic", [1, 0], ids=["the topic in use", "a better topic"])
def test_lingering_takes_what_comes_and_ends_at_a_deadline(ros, second_topic):
    source, heard, publishers = connect(ros, "best spare", Wanted(TYPES, 10))

    def deadline():
        if heard == ["first"]:
            heard.append("lingering")
            send(publishers[second_topic], "second")
        return 0 if "second" in heard else math.inf

    source.linger(30, deadline=deadline)
    send(publishers[1], "first")
    start = time.monotonic()
    ros.wait(lambda: heard, "the first message", 20)
    assert heard == ["first", "lingering", "second"]
    assert time.monotonic() - start < 30
