"""Results as a bag of one file, on the topics that the nodes publish."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import replacing
from selfnoise_common.messages import pcm
from selfnoise_common.messages.headers import Message
from selfnoise_common.recordings.bags import types
from selfnoise_common.samples import ImuSamples, Sound

_MESSAGES_PER_SECOND = 10  # of sound, at least
_SAMPLE_FORMATS = {encoding.subtype: name for name, encoding in reversed(pcm.FORMATS.items())}


class _Output:
    def __init__(self, writer: rosbag1.Writer | rosbag2.Writer) -> None:
        self._writer = writer
        self._ros1 = isinstance(writer, rosbag1.Writer)
        self._store = types.typestore(self._ros1)
        self._connections: dict[str, Connection] = {}
        self._latest = 0

    def make(self, kind: str, *fields: Any) -> Message:
        return self._store.types[kind](*fields)

    def header(self, stamp: int, frame: str) -> Message:
        if stamp >= 2**31 * 10**9:
            raise SelfnoiseError(f"a bag cannot hold the stamp {stamp} ns, which is past the year 2038")
        time = self.make("builtin_interfaces/msg/Time", *divmod(max(stamp, 0), 10**9))
        return self.make("std_msgs/msg/Header", *[0] * self._ros1, time, frame)

    def write(self, topic: str, arrival: int, message: Message) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=self._store)
        # Players sort by arrival, which must therefore not follow a stamp that goes back.
        self._latest = max(self._latest + 1, arrival)
        data = self._store.serialize_ros1(message, kind) if self._ros1 else self._store.serialize_cdr(message, kind)
        self._writer.write(self._connections[topic], self._latest, data)
        if isinstance(self._writer, rosbag1.Writer) and len(self._writer.chunks) > 1:
            # rosbags keeps an entry for each message of a finished chunk, and only ever counts them.
            entries: dict[int, Any] = self._writer.chunks[-2].connections
            for key in entries:
                entries[key] = range(len(entries[key]))


@contextmanager
def _creating(path: Path) -> Iterator[_Output]:
    ending = path.suffix.lower()
    with replacing(path) as scratch:
        if ending == ".bag":
            with rosbag1.Writer(scratch) as writer1:
                yield _Output(writer1)
            return
        # rosbags gives SQLite the path as a URI, unescaped, so that file starts in a folder with a plain name.
        with TemporaryDirectory(dir=scratch.parent if ending == ".mcap" else None) as folder:
            plugin = rosbag2.StoragePlugin.MCAP if ending == ".mcap" else rosbag2.StoragePlugin.SQLITE3
            with rosbag2.Writer(Path(folder, "bag"), version=8, storage_plugin=plugin) as writer2:
                yield _Output(writer2)
            shutil.move(Path(folder, "bag", "bag" + ending), scratch)


def write_imu_bag(path: Path, blocks: Iterable[tuple[ImuSamples, Floats]]) -> None:
    unknown, vector = np.zeros(9), "geometry_msgs/msg/Vector3"
    with _creating(path) as bag:
        for imu, attitudes in blocks:
            columns = imu.stamps, attitudes[:, [1, 2, 3, 0]], imu.rates, imu.accelerations
            for stamp, attitude, rate, acceleration in zip(*(column.tolist() for column in columns), strict=True):
                message = bag.make(
                    types.IMU,
                    bag.header(stamp, imu.frame),
                    bag.make("geometry_msgs/msg/Quaternion", *attitude),
                    unknown,
                    bag.make(vector, *rate),
                    unknown,
                    bag.make(vector, *acceleration),
                    unknown,
                )
                bag.write("/imu/data_denoised", stamp, message)


def write_sound_bag(path: Path, blocks: Iterable[Sound]) -> None:
    announced = -np.inf
    with _creating(path) as bag:
        for sound in blocks:
            sample_format = _SAMPLE_FORMATS.get(sound.subtype, "S16LE")
            step = sound.rate // _MESSAGES_PER_SECOND
            for start in range(0, len(sound.samples), step):
                time = sound.time + start / sound.rate
                samples, stamp = sound.samples[start : start + step], round(time * 1e9)
                if abs(time - announced) >= 1:
                    bitrate = sound.rate * 8 * pcm.FORMATS[sample_format].width
                    info = bag.make(types.AUDIO_INFO, 1, sound.rate, sample_format, bitrate, "wave")
                    bag.write("/audio_denoised_info", stamp, info)
                    announced = time
                data = np.frombuffer(pcm.encode(samples, sample_format), np.uint8)
                audio = bag.make("audio_common_msgs/msg/AudioData", data)
                message = bag.make(types.AUDIO_STAMPED, bag.header(stamp, ""), audio)
                bag.write("/audio_denoised", stamp + len(samples) * 10**9 // sound.rate, message)
