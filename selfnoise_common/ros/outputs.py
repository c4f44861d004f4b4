"""Publishing that survives an overloaded machine."""

from typing import Any

from rclpy.event_handler import PublisherEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

_ATTEMPTS = 3


class Output:
    """A reliable publisher, which suits every subscriber. It has no QoS event handlers: each slows the executor."""

    def __init__(self, node: Node, kind: Any, topic: str, qos: int | QoSProfile) -> None:
        no_events = PublisherEventCallbacks(use_default_callbacks=False)
        self.kind = kind
        self.publisher: Any = node.create_publisher(kind, topic, qos, event_callbacks=no_events)
        self.unsent = 0

    @property
    def subscribers(self) -> int:
        return int(self.publisher.get_subscription_count())

    def publish(self, message: Any) -> None:
        # Fast DDS times out when it cannot free room in a full history in time, and rclpy then raises.
        for _ in range(_ATTEMPTS):
            try:
                self.publisher.publish(message)
            except rclpy_implementation.RCLError:
                continue
            return
        self.unsent += 1
