"""A bag as a recording."""

from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.messages.headers import Message, stamp_ns
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings.bags import scenes, types
from selfnoise_common.recordings.bags.bag import Bag
from selfnoise_common.recordings.recording import DEFAULT_SETTINGS, Content, Recording, usable_poses
from selfnoise_common.samples import ImuSamples, MotorSamples, Poses, Sound

_BLOCK = 4096  # messages
_IMU_NUMBERS = 37  # the float64s that end an Imu: 4 of orientation, 3 of rate, 3 of acceleration, each then 9 more
_RATE, _ACCELERATION = slice(13, 16), slice(25, 28)
_OWN_ESTIMATES = ("imu/attitude", "imu/attitude_raw")


class BagRecording(Recording):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._bag = Bag(path)
        self._truths = [name for name in self._bag.of_type(types.POSES) if not name.endswith(_OWN_ESTIMATES)]

    @property
    def contents(self) -> frozenset[Content]:
        topics: dict[Content, list[str]] = {
            "imu": self._bag.of_type({types.IMU}),
            "truth": self._truths,
            "sound": self._bag.of_type(types.AUDIO),
            "motors": self._bag.of_type(types.MOTORS),
        }
        return frozenset(kind for kind, names in topics.items() if names)

    @property
    def files(self) -> list[Path]:
        return self._bag.files

    def imu_blocks(self, topic: str = "") -> Iterator[ImuSamples]:
        names = self._bag.of_type({types.IMU})
        topic = self._bag.choose(topic, {types.IMU}, "IMU", [n for n in names if "_denoised" not in n] or names)
        messages, count, stamped = self._bag.raw(topic), 0, False
        while block := list(islice(messages, _BLOCK)):
            arrivals, stamps, numbers, frame = self._read_imu(topic, block)
            # Where the driver sets no stamps at all, the times of arrival are the best there is.
            stamped = stamped or bool(stamps.any())
            if len(stamps):
                rates, accelerations = numbers[:, _RATE].copy(), numbers[:, _ACCELERATION].copy()
                yield ImuSamples(stamps if stamped else arrivals, rates, accelerations, frame)
            count += len(stamps)
        self._bag.finish(topic, f"{count} messages" if count else "")

    def truth(self, topic: str = "") -> Poses | None:
        if not self._truths and not topic:
            return None
        topic = self._bag.choose(topic, types.POSES, "pose", self._truths)
        rows = np.fromiter(
            ((stamp_ns(message) or arrival, _pose(message)) for arrival, message in self._bag.messages(topic)),
            dtype=[("stamp", np.int64), ("pose", np.float64, 7)],
        )
        self._bag.finish(topic, f"{len(rows)} messages" if len(rows) else "")
        return usable_poses(rows["stamp"], rows["pose"], f"{topic} in {self.path}")

    def scene_blocks(self, settings: SceneSettings = DEFAULT_SETTINGS) -> Iterator[Sound | MotorSamples]:
        return scenes.scene_blocks(self._bag, settings)

    def _read_imu(self, topic: str, block: list[tuple[int, bytes]]) -> tuple[Integers, Integers, Floats, str]:
        """Messages of one size and encoding share a layout, so only the first of each run is decoded in full."""
        arrivals: list[int] = []
        stamps, numbers, frame = [np.zeros(0, np.int64)], [np.zeros((0, _IMU_NUMBERS))], ""
        ros1 = self._bag.ros1
        for (size, encoding), run in groupby(block, lambda entry: (len(entry[1]), b"" if ros1 else entry[1][:2])):
            times, payloads = zip(*run, strict=True)
            if (first := self._bag.decode(topic, payloads[0])) is None:
                continue
            order = ">" if encoding == b"\0\0" else "<"
            padding = 0 if ros1 else (size - 4) % 8
            # The stamp follows four bytes: ROS 1's sequence number, or ROS 2's mark of the encoding.
            layout: Any = {
                "names": ["stamp", "numbers"],
                "formats": [f"2{order}u4" if ros1 else f"2{order}i4", f"{_IMU_NUMBERS}{order}f8"],
                "offsets": [4, size - padding - 8 * _IMU_NUMBERS],
                "itemsize": size,
            }
            rows = np.frombuffer(b"".join(payloads), np.dtype(layout))
            arrivals += times
            seconds, nanoseconds = rows["stamp"].astype(np.int64).T
            stamps.append(seconds * 10**9 + nanoseconds)
            numbers.append(rows["numbers"])
            frame = frame or first.header.frame_id
        return np.array(arrivals, np.int64), np.concatenate(stamps), np.concatenate(numbers), frame or "imu"


def _pose(message: Message) -> tuple[float, ...]:
    if hasattr(message, "transform"):
        place, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        place, turn = pose.position, pose.orientation
    return place.x, place.y, place.z, turn.w, turn.x, turn.y, turn.z
