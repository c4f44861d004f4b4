"""Driving a node's process and watching what it costs, with as little work on this side as rclpy allows."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rclpy.node import Node

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def subscribe(node: Node, kind: Any, topic: str) -> Any:
    """A subscription to be read with `waiting`. An executor would cost more than the node under test."""
    return node.create_subscription(kind, topic, lambda message: None, 4000)


def match(publishers: Iterable[Any], subscriptions: Iterable[Any]) -> None:
    """Wait until each has found its other end."""
    counts = [end.get_subscription_count for end in publishers] + [end.get_publisher_count for end in subscriptions]
    deadline = time.monotonic() + 120
    while not all(count() for count in counts):
        if time.monotonic() > deadline:
            raise SystemExit("the node did not connect")
        time.sleep(0.01)
    time.sleep(1)
