"""Samples as ROS messages, each with the time at which a driver would send it."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Imu, JointState

from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.messages import pcm
from selfnoise_common.ros.feed import message_class
from selfnoise_common.ros.stamps import to_stamp
from selfnoise_common.samples import ImuSamples, MotorSamples, Poses, Sound

_CHUNK = 0.032  # s of sound in a message
_INFO_PERIOD = 10**9  # ns
_TRUTH_PERIOD = 20_000_000  # ns
_SAMPLE_FORMATS = {encoding.subtype: name for name, encoding in reversed(pcm.FORMATS.items())}


class Event(NamedTuple):
    time: int  # ns
    topic: str
    message: Any


def audio_class(name: str) -> Any:
    if not message_class("audio_common_msgs/msg/AudioDataStamped"):
        raise SelfnoiseError("playing sound needs audio_common_msgs, from ros-drivers/audio_common")
    return message_class(f"audio_common_msgs/msg/{name}")


def imu_events(blocks: Iterable[ImuSamples]) -> Iterator[Event]:
    for block in blocks:
        for stamp, values in zip(block.stamps.tolist(), np.hstack([block.rates, block.accelerations]), strict=True):
            message = Imu()
            message.header.stamp, message.header.frame_id = to_stamp(stamp), block.frame
            rate, acceleration = message.angular_velocity, message.linear_acceleration
            rate.x, rate.y, rate.z, acceleration.x, acceleration.y, acceleration.z = values.tolist()
            message.orientation_covariance[0] = -1
            yield Event(stamp, "imu/data", message)


def truth_events(truth: Poses) -> Iterator[Event]:
    """Attitudes only, at the origin, where the gyro node's are."""
    _, rows = np.unique(truth.stamps // _TRUTH_PERIOD, return_index=True)
    for stamp, values in zip(truth.stamps[rows].tolist(), truth.attitudes[rows], strict=True):
        message = PoseStamped()
        message.header.stamp, message.header.frame_id = to_stamp(stamp), "odom"
        attitude = message.pose.orientation
        attitude.w, attitude.x, attitude.y, attitude.z = values.tolist()
        yield Event(stamp, "imu/attitude_true", message)


def scene_events(blocks: Iterable[Sound | MotorSamples], shift: int) -> Iterator[Event]:
    """`shift`, in ns, is added to every time."""
    waiting: list[Event] = []
    announced = -math.inf
    for block in blocks:
        if isinstance(block, MotorSamples):
            waiting += motor_events(block, shift)
            continue
        sample_format = _SAMPLE_FORMATS.get(block.subtype, "F32LE")
        start = shift + round(block.time * 1e9)
        if abs(start - announced) >= _INFO_PERIOD:
            announced = start
            info = audio_class("AudioInfo")(
                channels=1, sample_rate=block.rate, sample_format=sample_format, coding_format="wave"
            )
            yield Event(start, "audio_info", info)
        waiting += _sound_events(block, start, sample_format)
        yield from sorted(waiting, key=lambda event: event.time)
        waiting.clear()


def _sound_events(sound: Sound, start: int, sample_format: str) -> Iterator[Event]:
    size, kind = round(_CHUNK * sound.rate), audio_class("AudioDataStamped")
    for first in range(0, len(sound.samples), size):
        chunk = sound.samples[first : first + size]
        message = kind()
        message.header.stamp = to_stamp(start + first * 10**9 // sound.rate)
        message.audio.data.frombytes(pcm.encode(chunk, sample_format))
        yield Event(start + (first + len(chunk)) * 10**9 // sound.rate, "audio", message)


def motor_events(motors: MotorSamples, shift: int) -> Iterator[Event]:
    """A JointState has no field for a throttle, so that travels as a velocity."""
    names = list(dict.fromkeys(motors.names))
    arrays: dict[str, Any] = {}
    for name, unit, column in zip(motors.names, motors.units, motors.values.T, strict=True):
        field = "position" if unit == "rad" else "velocity"
        table = arrays.setdefault(field, np.full((len(column), len(names)), np.nan))
        table[:, names.index(name)] = column * (math.tau / 60 if unit == "rpm" else 1)
    for row, time in enumerate(motors.times.tolist()):
        message = JointState(name=names, **{field: table[row].tolist() for field, table in arrays.items()})
        stamp = shift + round(time * 1e9)
        message.header.stamp = to_stamp(stamp)
        yield Event(stamp, "joint_states", message)
