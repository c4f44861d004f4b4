"""A subscription that fits itself to whatever publishes on its topic, and counts the messages that go missing."""

import time
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import islice
from typing import Any, NamedTuple

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from selfnoise_common.limits import MAX_QUEUE
from selfnoise_common.ros.waking import BATCH, Gate


def waiting(subscription: Any, raw: bool = False) -> Iterator[tuple[Any, Any]]:
    """Take a subscription's messages, each with its info, until none is left."""
    while True:
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, raw)
        if taken is None:
            return
        yield taken


def message_class(name: str) -> Any:
    """The class of a type such as `sensor_msgs/msg/Imu`, or None if it is not installed."""
    package, _, kind = name.rpartition("/")
    try:
        return getattr(import_module(package.replace("/", ".")), kind, None)
    except ModuleNotFoundError:
        return None


class Wanted(NamedTuple):
    """What a node takes from a topic. A `latched` one also gives what was sent before the node started."""

    types: Sequence[str]
    depth: int
    latched: bool = False


class _Form(NamedTuple):
    kind: str
    reliable: bool = True
    latched: bool = False


class Feed:
    """One topic.

    A reliable subscription hears nothing from a best-effort publisher, and a best-effort one can lose what a reliable
    publisher would have sent again. So it is reliable unless a publisher is not.

    `receive` gets the feed, each message, and the system time of its arrival in ns. `on_type` gets the type first.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        wanted: Wanted,
        receive: Callable[["Feed", Any, int], None],
        on_type: Callable[[str], None],
    ) -> None:
        self._node, self._wanted, self._receive, self._on_type = node, wanted, receive, on_type
        self.topic = topic
        self.gate = Gate()
        self.after_waking: Callable[[], None] = lambda: None
        self.in_use = False  # a topic that only stands by starts no lingering, and its losses do not count
        self.dropped = 0
        self.unusable_type = ""
        self._publishers = 0
        self.subscription: Any = None
        self._form: _Form | None = None
        self._sequences: dict[bytes, int] = {}

    def connect(self) -> None:
        """Look at the topic's publishers, and subscribe anew if they need it."""
        types = self._wanted.types
        everyone = self._node.get_publishers_info_by_topic(self.topic)
        usable = [info for info in everyone if info.topic_type in types and message_class(info.topic_type)]
        self.unusable_type = everyone[0].topic_type if everyone and not usable else ""
        self._publishers = len(usable)
        if len(self._sequences) > 2 * len(usable) + 8:
            self._sequences.clear()
        if usable:
            # With publishers of two types, keep to the one already chosen.
            kinds = [info.topic_type for info in usable]
            kind = self._form.kind if self._form and self._form.kind in kinds else kinds[0]
            reliable = all(info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in usable)
            latched = all(info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for info in usable)
            self._subscribe(_Form(kind, reliable, latched and self._wanted.latched))
        elif len(types) == 1 and not self._form and not everyone and message_class(types[0]):
            self._subscribe(_Form(types[0]))

    def _subscribe(self, form: _Form) -> None:
        if form == self._form:
            return
        if self.subscription:
            self.drain()
            self._node.destroy_subscription(self.subscription)
        self._on_type(form.kind)
        self._form = form
        self._sequences.clear()
        qos = QoSProfile(
            depth=self._wanted.depth,
            reliability=ReliabilityPolicy.RELIABLE if form.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if form.latched else DurabilityPolicy.VOLATILE,
        )
        no_events = SubscriptionEventCallbacks(use_default_callbacks=False)
        self.subscription = self._node.create_subscription(
            message_class(form.kind),
            self.topic,
            self._on_ready,
            qos,
            callback_group=self.gate,
            event_callbacks=no_events,
        )

    def _on_ready(self, message: Any, info: Any) -> None:
        """A turn of the executor costs several times what a message does, so a backlog is taken in batches."""
        self._on_message(message, info)
        self.drain(BATCH)
        if self.in_use:
            self.after_waking()

    def _on_message(self, message: Any, info: Any) -> None:
        # A full queue overwrites its oldest message silently; only the publisher's own count shows it.
        # Jazzy does not say which publisher sent a message, so there the count holds only for a single one.
        number, sender = info["publication_sequence_number"], info.get("publisher_gid")
        if number is not None and (sender or self._publishers <= 1):
            key = bytes(sender["data"]) if sender else b""
            self.dropped += self.in_use * max(number - self._sequences.get(key, number) - 1, 0)
            self._sequences[key] = number
        self._receive(self, message, info["received_timestamp"] or time.time_ns())

    def drain(self, limit: int = MAX_QUEUE) -> None:
        """Handle the messages that are waiting now, ahead of the executor, which takes one per topic in turn."""
        for message, info in islice(waiting(self.subscription), limit if self.subscription else 0):
            self._on_message(message, info)
