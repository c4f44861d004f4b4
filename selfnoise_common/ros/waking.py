"""Two ways to spare a turn of rclpy's executor, which costs more than the work that one message brings."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

BATCH = 50  # messages that are taken from one topic before the others get a turn


class Gate(CallbackGroup):
    """While it is not `open`, its subscriptions wake nobody, and their messages wait to be taken."""

    open = True

    def can_execute(self, entity: Any) -> bool:
        return self.open

    def beginning_execution(self, entity: Any) -> bool:
        return True

    def ending_execution(self, entity: Any) -> None:
        pass


class Source(Protocol):
    gate: Gate
    subscription: Any

    def drain(self, limit: int) -> None: ...


def linger(node: Node, sources: Sequence[Source], seconds: float, deadline: Callable[[], float]) -> None:
    """Serve only the `sources` whose gates are open for so long, ahead of the node's timers and services.

    `deadline` gives the time, on `time.monotonic`, at which a timer is needed even if that is sooner.
    """
    end, context = time.monotonic() + seconds, node.context.handle
    if not context or follows_clock_topic(node):
        return
    wait_set = rclpy_implementation.WaitSet(len(sources), 0, 0, 0, 0, 0, context)
    while (left := min(end, deadline()) - time.monotonic()) > 0:
        wait_set.clear_entities()
        slots = [
            (source, wait_set.add_subscription(source.subscription.handle)) for source in sources if source.gate.open
        ]
        wait_set.wait(round(left * 1e9))
        for source, slot in slots:
            if wait_set.is_ready("subscription", slot):
                source.drain(BATCH)


def follows_clock_topic(node: Node) -> bool:
    """Such a node must take messages in turn with /clock, or it would misjudge when they came."""
    clock: Any = node.get_clock()
    return bool(clock.ros_time_is_active)
