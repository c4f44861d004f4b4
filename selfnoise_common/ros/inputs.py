"""One kind of input to a node, from whichever of its candidate topics delivers."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name

from selfnoise_common.errors import SettingError
from selfnoise_common.findings import Finding
from selfnoise_common.ros.feed import Feed, Wanted
from selfnoise_common.ros.waking import follows_clock_topic, linger

PATIENCE = 2.5  # s without a message before that is reported
_RECENT = 5.0  # s for which dropped messages are reported


def resolve_topics(node: Node, parameter: str, names: str) -> list[str]:
    """The full names of a parameter's topics, which have spaces or commas between them."""
    topics = names.replace(",", " ").split()
    try:
        for topic in topics or [""]:
            validate_topic_name(topic)
    except InvalidTopicNameException as error:
        raise SettingError(f"{parameter} must be one or more topic names, not {names!r}") from error
    return list(dict.fromkeys(node.resolve_topic_name(topic) for topic in topics))


class Input:
    """Passes on the messages of the first of `topics` that is alive, with their time of arrival in ns.

    That time is on the node's clock. `parameter` is what a user sets to choose the topics.
    """

    def __init__(
        self,
        node: Node,
        parameter: str,
        topics: Sequence[str],
        wanted: Wanted,
        receive: Callable[[Any, int], None],
        on_type: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._node, self._parameter, self._types, self._receive = node, parameter, wanted.types, receive
        self._feeds = [Feed(node, topic, wanted, self._on_message, on_type) for topic in topics]
        self._active = self._feeds[0]
        self.received = 0
        self._last_message = time.monotonic()
        self._reported_drops, self._last_drop = 0, -math.inf
        self.connect()

    @property
    def topic(self) -> str:
        return self._active.topic if self.received else " or ".join(feed.topic for feed in self._feeds)

    @property
    def dropped(self) -> int:
        return sum(feed.dropped for feed in self._feeds)

    @property
    def idle(self) -> float:
        """Seconds since the last message, or since the start."""
        return time.monotonic() - self._last_message

    def connect(self) -> None:
        for feed in self._feeds:
            feed.connect()

    def drain(self) -> None:
        for feed in self._feeds:
            feed.drain()

    def wake_on_messages(self, wanted: bool) -> None:
        """When that is not wanted, messages wait for `drain`."""
        for feed in self._feeds:
            feed.gate.open = wanted or follows_clock_topic(self._node)

    def linger(self, seconds: float, *others: "Input", deadline: Callable[[], float] = lambda: math.inf) -> None:
        """After each message that wakes the node, serve only this input and the `others`: see `waking.linger`."""

        def stay() -> None:
            linger(self._node, [feed for source in (self, *others) for feed in source._contenders()], seconds, deadline)

        for feed in self._feeds:
            feed.after_waking = stay

    def _contenders(self) -> list[Feed]:
        """The feed in use, and those whose first message would take its place."""
        return [feed for feed in self._feeds[: self._feeds.index(self._active) + 1] if feed.subscription]

    def _on_message(self, feed: Feed, message: Any, arrival: int) -> None:
        if feed is not self._active:
            if self.received and self.idle < PATIENCE and self._feeds.index(feed) > self._feeds.index(self._active):
                return
            self._active.in_use, self._active = False, feed
        feed.in_use = True
        self._last_message = time.monotonic()
        self.received += 1
        self._receive(message, self._node.get_clock().now().nanoseconds if follows_clock_topic(self._node) else arrival)

    def findings(self) -> list[Finding]:
        found = []
        if self.idle > PATIENCE:
            # A new code for a new explanation, so that a topic which appears later is logged too.
            text = self._explain_silence()
            found.append(Finding(f"{self._parameter}_{'hint' if ';' in text else 'silent'}", text))
        if self.dropped > self._reported_drops:
            self._reported_drops, self._last_drop = self.dropped, time.monotonic()
        if time.monotonic() - self._last_drop < _RECENT:
            text = f"{self.dropped} messages on {self.topic} were dropped: the node or the network cannot keep up"
            found.append(Finding(f"{self._parameter}_dropped", text))
        return found

    def _explain_silence(self) -> str:
        text = f"nothing {'more has' if self.received else 'has'} arrived on {self.topic}"
        for feed in self._feeds:
            if feed.unusable_type in self._types:
                return f"{text}; the type {feed.unusable_type} is not installed: source the driver's workspace"
            if feed.unusable_type:
                text += f"; {feed.topic} has the type {feed.unusable_type}, not {' or '.join(self._types)}"
        known = {publisher.topic_name for publisher in self._node.publishers} | {feed.topic for feed in self._feeds}
        likely = [
            topic
            for topic, kinds in self._node.get_topic_names_and_types()
            if set(kinds) & set(self._types) and topic not in known and self._node.count_publishers(topic)
        ]
        return f"{text}; did you mean {' or '.join(likely)}? Set {self._parameter}" if likely else text
