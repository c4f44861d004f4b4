"""Collecting what running nodes publish."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor

from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.limits import MAX_QUEUE
from selfnoise_common.ros.feed import waiting


class Listener:
    """A node in a fresh namespace, for the processes under watch to join."""

    def __init__(self, context: Context) -> None:
        self.namespace = f"/selfnoise_{uuid.uuid4().hex[:8]}"
        self.node = rclpy.create_node(
            "listener", namespace=self.namespace, context=context, start_parameter_services=False
        )
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)

    def collect(self, kind: Any, topic: str) -> list[Any]:
        """A list that gains the topic's messages during `wait`."""
        messages: list[Any] = []

        def keep(message: Any) -> None:
            messages.extend([message, *(more for more, _ in waiting(subscription))])

        subscription = self.node.create_subscription(kind, topic, keep, MAX_QUEUE)
        return messages

    def wait(self, condition: Callable[[], object], what: str, seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                raise SelfnoiseError(f"gave up waiting for {what} after {seconds:g} s")
            self.executor.spin_once(0.02)

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.executor.spin_once(left)


@contextmanager
def listening() -> Iterator[Listener]:
    context = Context()
    context.init(args=[])
    try:
        listener = Listener(context)
        try:
            yield listener
        finally:
            listener.executor.shutdown()
            listener.node.destroy_node()
    finally:
        context.try_shutdown()
