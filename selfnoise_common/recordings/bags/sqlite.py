"""The sqlite3 storage, which ROS 2 records by default up to Humble."""

import shutil
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import MAX_MESSAGE_BYTES, check_message_size
from selfnoise_common.recordings.bags.storage import Storage

_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16sH10xI")  # the magic, the page size, the number of pages
_MESSAGES = (
    "SELECT timestamp, length(data), CASE WHEN length(data) <= ? THEN data END FROM messages "
    "WHERE topic_id = ? AND typeof(timestamp) = 'integer' AND typeof(data) = 'blob' ORDER BY id"
)


class SqliteFile(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            magic, page_size, pages = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
        if magic != _MAGIC:
            raise RecordingError(f"{path} is truncated, or is not an sqlite3 bag")
        self._file = path
        logs = [log for end in ("-wal", "-journal") if (log := Path(f"{path}{end}")).is_file() and log.stat().st_size]
        self.damaged = bool(logs) or path.stat().st_size < page_size * pages
        if logs:
            self._recover(logs)
        self._topics: dict[int, tuple[str, str]] = {}
        with self._database() as database:
            declared = {key: (name, kind) for key, name, kind in database.execute("SELECT id, name, type FROM topics")}
            for (key,) in database.execute("SELECT DISTINCT topic_id FROM messages"):
                if key in declared:
                    self._topics[key] = declared[key]
        if self.damaged and not self._topics:
            raise RecordingError(f"{path} is truncated or damaged, and no message in it can be read")

    def topics(self) -> dict[str, str]:
        return dict(self._topics.values())

    def messages(self, topic: str) -> Iterator[tuple[int, bytes]]:
        with self._database() as database:
            for key in (key for key, (name, _) in self._topics.items() if name == topic):
                for arrival, size, data in database.execute(_MESSAGES, (MAX_MESSAGE_BYTES, key)):
                    check_message_size(size, f"a message on {topic}")
                    yield arrival, data

    def _recover(self, logs: list[Path]) -> None:
        """Have SQLite apply the log that a crash left. That writes, so it is done on a copy."""
        self._folder = TemporaryDirectory(prefix="selfnoise-")
        for file in [self.path, *logs]:
            shutil.copyfile(file, Path(self._folder.name, file.name))
        self._file = Path(self._folder.name, self.path.name)
        with self._database("mode=rw") as database:
            database.execute("PRAGMA journal_mode = DELETE")

    @contextmanager
    def _database(self, mode: str = "immutable=1") -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self._file.resolve().as_uri()}?{mode}", uri=True)) as database:
                # Without this, SQLite refuses the whole of a file that is shorter than its header says.
                database.execute("PRAGMA writable_schema = ON")
                yield database
        except sqlite3.DatabaseError:
            self.damaged = True
