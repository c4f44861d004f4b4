"""What the three kinds of bag file share.

They are read here, and not by rosbags, whose readers refuse a file that was cut short and, for ROS 1, keep an entry
in memory for every message.
"""

import bz2
import io
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import lz4.frame

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import MAX_MESSAGE_BYTES, check_message_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MAX_RECORD_BYTES = 4 * MAX_MESSAGE_BYTES  # of anything but a message; more means that its size field is damaged
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {"bz2": bz2.open, "lz4": lz4.frame.open, "zstd": zstd.open}
# lz4 reports damage as a RuntimeError, and bz2 as an OSError.
_DAMAGE = EOFError, struct.error, KeyError, ValueError, OverflowError, RuntimeError, OSError, zstd.ZstdError


class Storage(ABC):
    """One file of a bag. `damaged` becomes true once it is found to be cut short, or unreadable from some point."""

    ros1 = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = False

    @abstractmethod
    def topics(self) -> dict[str, str]:
        """The type of each topic that has messages."""

    @abstractmethod
    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        """Each intact message's arrival in ns and its bytes, in the order recorded. Other topics are skipped unread."""

    @contextmanager
    def _until_damage(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            try:
                yield file
            except _DAMAGE:
                self.damaged = True

    @contextmanager
    def _chunk(self, file: IO[bytes], size: int, compression: str) -> Iterator[IO[bytes]]:
        """The next `size` bytes, decompressed as they are read."""
        if compression not in _DECOMPRESSORS:
            raise RecordingError(f"{self.path} is damaged, or uses the unknown compression {compression[:20]!r}")
        packed = file.read(min(size, self.path.stat().st_size - file.tell()))
        with _DECOMPRESSORS[compression](io.BytesIO(packed)) as stream:
            yield stream


def read_exactly(file: IO[bytes], size: int) -> bytes:
    if not 0 <= size <= _MAX_RECORD_BYTES or len(data := file.read(size)) < size:
        raise EOFError
    return data


def skip(file: IO[bytes], size: int) -> None:
    if size < 0:
        raise EOFError
    file.seek(size, io.SEEK_CUR)


def unpack_file(path: Path, destination: Path) -> bool:
    """Undo rosbag2's compression of a whole file, and return whether all of it was there."""
    with zstd.open(path) as packed, destination.open("wb") as file:
        try:
            while block := packed.read1():
                file.write(block)
        except (EOFError, zstd.ZstdError):
            return False
    return True


def unpack_message(data: bytes) -> bytes:
    """Undo rosbag2's compression of single messages. No ROS 2 message starts as a zstd frame does."""
    if not data.startswith(_ZSTD_MAGIC):
        return data
    try:
        data = zstd.ZstdDecompressor().decompress(data, MAX_MESSAGE_BYTES + 1)
    except zstd.ZstdError:
        return data  # it will be counted as undecodable
    check_message_size(len(data), "a compressed message")
    return data
