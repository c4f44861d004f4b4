"""MCAP, which ROS 2 records by default since Iron."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_message_size
from selfnoise_common.recordings.bags.storage import Storage, read_exactly, skip

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS = 2, 3, 4, 5, 6, 11
_RECORD = struct.Struct("<BQ")  # opcode, size
_MESSAGE_START = struct.Struct("<H4xQ8x")  # channel, arrival
_END = struct.Struct("<B8xQ12x8s")  # the footer's opcode, where the summary starts, the magic
_COUNTS_OFFSET = 46  # in the statistics


class McapFile(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, str] = {}
        self._channels: dict[int, tuple[str, int, str]] = {}  # topic, schema, encoding
        self._used: set[int] = set()
        with self._until_damage() as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise RecordingError(f"{path} is truncated, or is not an MCAP file")
            file.seek(-_END.size, io.SEEK_END)
            opcode, summary, magic = _END.unpack(file.read())
            self.damaged = (opcode, magic) != (_FOOTER, _MAGIC)
            if summary and not self.damaged:
                file.seek(summary)
                self._survey(file)
        if self.damaged or not (self._used and self._channels and self._schemas):  # each part of a summary is optional
            with self._until_damage() as file:
                file.seek(len(_MAGIC))
                self._survey(file)
        self.ros1 = any(encoding == "ros1" for _, _, encoding in self._channels.values())

    def topics(self) -> dict[str, str]:
        used = (channel for key, channel in self._channels.items() if key in self._used)
        names = {topic: self._schemas.get(schema, "") for topic, schema, _ in used}
        return {topic: name if "/msg/" in name else name.replace("/", "/msg/") for topic, name in names.items()}

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        wanted = {key for key, (name, _, _) in self._channels.items() if name == topic}
        with self._until_damage() as file:
            file.seek(len(_MAGIC))
            for opcode, size, stream in self._records(file):
                if opcode == _MESSAGE:
                    channel, arrival = _MESSAGE_START.unpack(stream.read(_MESSAGE_START.size))
                    size -= _MESSAGE_START.size
                    if channel in wanted:
                        check_message_size(size, f"a message on {topic}")
                        yield arrival, read_exactly(stream, size)
                        continue
                skip(stream, size)

    def _survey(self, file: IO[bytes]) -> None:
        """Note the schemas and channels from here on, and which have messages."""
        for opcode, size, stream in self._records(file):
            if opcode == _SCHEMA:
                record = io.BytesIO(read_exactly(stream, size))
                (key,) = struct.unpack("<H", record.read(2))
                self._schemas[key] = _string(record)
            elif opcode == _CHANNEL:
                record = io.BytesIO(read_exactly(stream, size))
                key, schema = struct.unpack("<HH", record.read(4))
                self._channels[key] = _string(record), schema, _string(record)
            elif opcode == _STATISTICS:
                counts = struct.iter_unpack("<HQ", read_exactly(stream, size)[_COUNTS_OFFSET:])
                self._used.update(key for key, count in counts if count)
            elif opcode == _MESSAGE:
                self._used.update(struct.unpack("<H", stream.read(2)))
                skip(stream, size - 2)
            else:
                skip(stream, size)

    def _records(self, file: IO[bytes], in_chunk: bool = False) -> Iterator[tuple[int, int, IO[bytes]]]:
        """Yield each record's opcode, and its data's size and file. The caller must read or skip that data."""
        while start := file.read(_RECORD.size):
            opcode, size = _RECORD.unpack(start)
            if not opcode:  # the zeros that a file system leaves for data never written
                raise EOFError
            if opcode == _FOOTER:
                return
            if opcode != _CHUNK or in_chunk:
                yield opcode, size, file
                continue
            skip(file, 28)  # the chunk's times, full size and checksum
            compression = _string(file)
            (size,) = struct.unpack("<Q", file.read(8))
            if compression:  # the records of a plain chunk simply follow
                with self._chunk(file, size, compression) as chunk:
                    yield from self._records(chunk, in_chunk=True)


def _string(file: IO[bytes]) -> str:
    return read_exactly(file, struct.unpack("<I", file.read(4))[0]).decode()
