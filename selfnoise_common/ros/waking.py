"""Two ways to spare a turn of rclpy's executor, which costs more than the work that one message brings."""

import time
from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node


class Gate(CallbackGroup):
    """While it is not `open`, its subscriptions wake nobody, and their messages wait to be taken."""

    open = True

    def can_execute(self, entity: Any) -> bool:
        return self.open

    def beginning_execution(self, entity: Any) -> bool:
        return True

    def ending_execution(self, entity: Any) -> None:
        pass


def arrivals(node: Node, subscription: Any, seconds: float) -> Iterator[None]:
    """Wait on one subscription alone for so long, and yield whenever it may have a message."""
    end, context = time.monotonic() + seconds, node.context.handle
    assert context
    wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, context)
    while (left := end - time.monotonic()) > 0:
        wait_set.clear_entities()
        wait_set.add_subscription(subscription.handle)
        wait_set.wait(round(left * 1e9))
        yield


def follows_clock_topic(node: Node) -> bool:
    """Such a node must take messages in turn with /clock, or it would misjudge when they came."""
    clock: Any = node.get_clock()
    return bool(clock.ros_time_is_active)
