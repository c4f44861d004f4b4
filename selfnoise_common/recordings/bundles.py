"""Folders, archives and lone files, each as a set of named files."""

import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath
from typing import IO

from selfnoise_common.errors import RecordingError

SOUND_NAMES = ("audio.wav", "audio.flac")
_NAMES = {"data.csv", "motors.csv", *SOUND_NAMES}
_FOLDER_DEPTH = 3  # TOP/mav0/imu0/data.csv
_BAG_ENDINGS = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_TAR_SUFFIXES = {".tar", ".tgz", ".gz", ".bz2", ".xz"}
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for a compression that it lacks.
_ARCHIVE_ERRORS = zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, BadGzipFile, EOFError, RuntimeError


class Bundle(ABC):
    """`members` maps each file that may belong to a recording, in lower case, to its name for `open`."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path = path
        self.members = {PurePosixPath(name.replace("\\", "/").lower()): name for name in sorted(names)}

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...

    @contextmanager
    def open_on_disk(self, name: str) -> Iterator[IO[bytes]]:
        """A member as a file with a descriptor."""
        with self.open(name) as member:
            if isinstance(getattr(member, "raw", None), io.FileIO):
                yield member
                return
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(member, copy)
                copy.seek(0)
                yield copy

    def location(self, name: str) -> Path:
        """The file on disk that holds a member."""
        return self.path

    def label(self, name: str) -> str:
        """What messages call a member."""
        return f"{name} in {self.path}"


class _Folder(Bundle):
    def __init__(self, path: Path) -> None:
        super().__init__(path, [file.relative_to(path).as_posix() for file in self._search(path, _FOLDER_DEPTH)])

    def _search(self, folder: Path, depth: int) -> Iterator[Path]:
        for entry in folder.iterdir():
            if _is_wanted(entry.name) and entry.is_file():
                yield entry
            elif depth and not entry.name.startswith(("cam", ".")) and entry.is_dir():
                yield from self._search(entry, depth - 1)

    def open(self, name: str) -> IO[bytes]:
        return self.location(name).open("rb")

    def location(self, name: str) -> Path:
        return self.path / name

    def label(self, name: str) -> str:
        return str(self.location(name))


class _LoneFile(Bundle):
    def __init__(self, path: Path) -> None:
        super().__init__(path, ["imu0/data.csv" if path.suffix.lower() in (".csv", ".tsv", ".txt") else "audio.wav"])

    def open(self, name: str) -> IO[bytes]:
        return self.path.open("rb")

    def label(self, name: str) -> str:
        return str(self.path)


class _Zip(Bundle):
    def __init__(self, path: Path) -> None:
        with _explaining_damage(path), zipfile.ZipFile(path) as archive:
            super().__init__(path, [name for name in archive.namelist() if _is_wanted(name)])

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with _explaining_damage(self.path), zipfile.ZipFile(self.path) as archive, archive.open(name) as file:
            yield file


class _Tar(Bundle):
    def __init__(self, path: Path) -> None:
        self._entries: dict[str, tarfile.TarInfo] = {}
        with _explaining_damage(path), tarfile.open(path) as archive:
            while entry := archive.next():
                if entry.isfile() and _is_wanted(entry.name):
                    self._entries[entry.name] = entry
                # tarfile would otherwise remember every camera image.
                archive.members.clear()  # type: ignore[attr-defined]
            # tarfile takes a file that stops between two members for a whole one.
            if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
                raise EOFError("it has no end marker")
        super().__init__(path, list(self._entries))

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        with _explaining_damage(self.path), tarfile.open(self.path) as archive:
            file = archive.extractfile(self._entries[name])
            assert file is not None  # only regular files are listed
            yield file


def open_bundle(path: Path) -> Bundle:
    if path.is_dir():
        return _Folder(path)
    if path.suffix.lower() == ".zip":
        return _Zip(path)
    return _Tar(path) if path.suffix.lower() in _TAR_SUFFIXES else _LoneFile(path)


def is_bag_file(path: Path) -> bool:
    return path.name.lower().endswith(_BAG_ENDINGS)


def bag_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if is_bag_file(file) and not file.name.startswith("."))


def _is_wanted(name: str) -> bool:
    return name.replace("\\", "/").rpartition("/")[2].lower() in _NAMES


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise RecordingError(f"{path} is truncated, damaged or not a readable archive: {reason}") from error
