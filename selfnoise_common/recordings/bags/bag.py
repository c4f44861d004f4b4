"""A bag as topics of messages, whatever files it is made of."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.serde import SerdeError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.headers import Message
from selfnoise_common.recordings.bags import types
from selfnoise_common.recordings.bags.mcap import McapFile
from selfnoise_common.recordings.bags.ros1 import Ros1Bag
from selfnoise_common.recordings.bags.sqlite import SqliteFile
from selfnoise_common.recordings.bags.storage import Storage, unpack_file, unpack_message
from selfnoise_common.recordings.bundles import bag_files

_LISTED = 12  # topics in one message
_log = logging.getLogger(__name__)


class Bag:
    """`topics` maps each topic that has messages to its type."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loss = ""  # why a part is missing, if the folder shows that
        self._reported = False
        self._unpacked: list[TemporaryDirectory[str]] = []
        self.files = self._find_files() if path.is_dir() else [path]
        filled = [file for file in self.files if file.stat().st_size]
        if not filled:
            raise RecordingError(f"{path} is empty: it has no .db3 or .mcap file with anything in it")
        if len(filled) < len(self.files):
            self._loss = "was cut short"
        self._storages = [self._open(file) for file in filled]
        self.ros1 = self._storages[0].ros1
        self.topics = {name: kind for storage in self._storages for name, kind in storage.topics().items()}
        if not self.topics:
            raise RecordingError(f"{path} {self.loss or 'is empty'}: it holds no messages")

    @property
    def loss(self) -> str:
        """What is known so far to be wrong with it, in words that follow its name."""
        return "is truncated or damaged" if any(storage.damaged for storage in self._storages) else self._loss

    def of_type(self, kinds: Collection[str]) -> list[str]:
        return sorted(name for name, kind in self.topics.items() if kind in kinds)

    def choose(self, topic: str, kinds: Collection[str], what: str, candidates: list[str]) -> str:
        """The topic asked for, with or without its first slash, or else the only one of the `candidates`."""
        fitting = self.of_type(kinds)
        name = next((name for name in self.topics if name.lstrip("/") == topic.lstrip("/")), "") if topic else ""
        if name in fitting:
            return name
        if not topic and len(candidates) == 1:
            return candidates[0]
        if not topic and candidates:
            hint = {"pose": " with --truth-topic", "motor": " with --motor-topic"}.get(what, "")
            raise RecordingError(f"{self.path} has several {what} topics; choose one of {_listed(candidates)}{hint}")
        if name:
            problem = f"has {self.topics[name]} on {name}, which is not {what} data"
        else:
            problem = f"has no topic {topic}" if topic else f"has no {what} topic"
        if fitting:
            others = f"its {what} topics are {_listed(fitting)}"
        else:
            others = "it has " + _listed([f"{name} ({kind.split('/')[-1]})" for name, kind in self.topics.items()])
        raise RecordingError(f"{self.path} {self.loss + ', and ' if self.loss else ''}{problem}; {others}")

    def raw(self, topic: str) -> Iterator[tuple[int, bytes]]:
        """Each message's arrival in ns, and its bytes."""
        for storage in self._storages:
            for arrival, data in storage.messages(topic):
                yield arrival, data if self.ros1 else unpack_message(data)

    def decode(self, topic: str, data: bytes) -> Message | None:
        """None for bytes that are not a message of the topic's type."""
        kind = self.topics[topic]
        store = types.typestore(self.ros1, kind == types.MGONZS13_AUDIO)
        try:
            return store.deserialize_ros1(data, kind) if self.ros1 else store.deserialize_cdr(data, kind)
        except (SerdeError, IndexError, AssertionError):
            self._loss = self._loss or f"has messages on {topic} that are not a valid {kind}"
            return None

    def messages(self, topic: str) -> Iterator[tuple[int, Message]]:
        for arrival, data in self.raw(topic):
            if (message := self.decode(topic, data)) is not None:
                yield arrival, message

    def finish(self, topic: str, amount: str) -> None:
        """After reading a topic, of which `amount` was usable, say once if something was lost."""
        if not amount:
            raise RecordingError(f"{self.path} {self.loss or 'is empty'}: nothing on {topic} can be used")
        if self.loss and not self._reported:
            self._reported = True
            _log.warning("%s %s: using its intact part, %s on %s", self.path, self.loss, amount, topic)

    def _find_files(self) -> list[Path]:
        try:
            metadata = YAML(typ="safe").load((self.path / "metadata.yaml").read_bytes())
            names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
            listed = [self.path / Path(name).name for name in names]
        except (FileNotFoundError, YAMLError, KeyError, TypeError):
            listed = []
        if files := [file for file in listed if file.is_file()]:
            self._loss = next((f"lacks its file {file.name}" for file in listed if file not in files), "")
            return files
        parts = {file: re.fullmatch(r"(.*?)_?(\d*)", file.name.partition(".")[0]) for file in bag_files(self.path)}
        order = {file: (part[1], int(part[2] or 0)) for file, part in parts.items() if part}
        if len({name for name, _ in order.values()}) > 1 or any(".bag" in file.suffixes for file in order):
            raise RecordingError(f"{self.path} is a folder of bags; give one of {_listed([f.name for f in order])}")
        if not listed:
            self._loss = "has no readable metadata.yaml, so it may have been cut short"
        return sorted(order, key=order.__getitem__)

    def _open(self, file: Path) -> Storage:
        if file.suffix == ".zstd":
            self._unpacked.append(TemporaryDirectory(prefix="selfnoise-"))
            packed, file = file, Path(self._unpacked[-1].name, file.stem)
            if not unpack_file(packed, file):
                self._loss = "is truncated or damaged"
        return {".mcap": McapFile, ".db3": SqliteFile}.get(file.suffix.lower(), Ros1Bag)(file)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more
