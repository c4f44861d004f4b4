"""What all messages share."""

from typing import Any, TypeAlias

Message: TypeAlias = Any  # from rclpy or rosbags, which share field names and no base class


def stamp_ns(message: Message) -> int:
    stamp = message.header.stamp
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def stamp_seconds(message: Message) -> float:
    stamp = message.header.stamp
    return float(stamp.sec + stamp.nanosec * 1e-9)
