"""ROS 1's bag format, version 2.0."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_message_size
from selfnoise_common.recordings.bags.storage import Storage, read_exactly, skip

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_LENGTH, _TIME = struct.Struct("<I"), struct.Struct("<II")

Fields = dict[bytes, bytes]


class Ros1Bag(Storage):
    ros1 = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connections: dict[bytes, tuple[str, str]] = {}  # the topic and type of each
        with self._until_damage() as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise RecordingError(f"{path} is truncated, or is not a ROS 1 bag of version 2.0")
            header, _, _ = next(self._records(file), ({}, 0, file))
            if header.get(b"encryptor", b"rosbag/NoEncryptor") != b"rosbag/NoEncryptor":
                raise RecordingError(f"{path} is encrypted: run rosbag decrypt on it")
            index = int.from_bytes(header[b"index_pos"], "little")
            file.seek(index)
            chunks = self._read_connections(file) if index else -1
            self.damaged |= chunks != int.from_bytes(header[b"chunk_count"], "little")
        if self.damaged:
            with self._until_damage() as file:
                file.seek(len(_MAGIC))
                self._read_connections(file)

    def topics(self) -> dict[str, str]:
        return dict(self._connections.values())

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        wanted = {key for key, (name, _) in self._connections.items() if name == topic}
        with self._until_damage() as file:
            file.seek(len(_MAGIC))
            for fields, size, stream in self._records(file):
                if fields[b"op"] == _MESSAGE and fields[b"conn"] in wanted:
                    check_message_size(size, f"a message on {topic}")
                    seconds, nanoseconds = _TIME.unpack(fields[b"time"])
                    yield seconds * 10**9 + nanoseconds, read_exactly(stream, size)
                else:
                    skip(stream, size)

    def _read_connections(self, file: IO[bytes]) -> int:
        """Note the connections from here on, and return how many chunks the index lists."""
        chunks = 0
        for fields, size, stream in self._records(file):
            if fields[b"op"] == _CONNECTION:
                kind = _fields(read_exactly(stream, size))[b"type"].decode()
                self._connections[fields[b"conn"]] = fields[b"topic"].decode(), kind.replace("/", "/msg/")
            else:
                skip(stream, size)
                chunks += fields[b"op"] == _CHUNK_INFO
        return chunks

    def _records(self, file: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[Fields, int, IO[bytes]]]:
        """Yield each record's header, and its data's size and file. The caller must read or skip that data."""
        while start := file.read(4):
            header = read_exactly(file, _LENGTH.unpack(start)[0] + 4)
            fields, (size,) = _fields(header[:-4]), _LENGTH.unpack(header[-4:])
            if fields[b"op"] != _CHUNK or in_chunk:
                yield fields, size, file
            elif fields[b"compression"] != b"none":  # the records of a plain chunk simply follow
                # The size of the chunk that was being written when the power failed is still zero.
                with self._chunk(file, size or 2**32, fields[b"compression"].decode()) as chunk:
                    yield from self._records(chunk, in_chunk=True)


def _fields(header: bytes) -> Fields:
    fields, position = {}, 0
    while position < len(header):
        end = position + 4 + _LENGTH.unpack_from(header, position)[0]
        name, _, fields[name] = header[position + 4 : end].partition(b"=")
        position = end
    return fields
