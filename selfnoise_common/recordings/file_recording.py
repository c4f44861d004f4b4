"""Recordings made of plain files: the ASL layout of EuRoC and TUM-VI, and sound with a motors.csv."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings.bundles import SOUND_NAMES, Bundle
from selfnoise_common.recordings.columns import IMU_COLUMNS, POSE_COLUMNS, motor_rows, stamped_rows
from selfnoise_common.recordings.recording import DEFAULT_SETTINGS, Content, Recording, select_rows, usable_poses
from selfnoise_common.recordings.sound_files import sound_blocks
from selfnoise_common.recordings.tables import Table
from selfnoise_common.samples import ImuSamples, MotorSamples, Poses, Sound

_TRUTH_FOLDERS = ("state_groundtruth_estimate", "mocap", "vicon")  # best first
_MAX_DISORDER = 1.0  # s that a row of motors.csv may lie before an earlier one


class FileRecording(Recording):
    """An ASL sensor's folder, such as `imu0`, takes the place of a topic."""

    def __init__(self, path: Path, bundle: Bundle) -> None:
        super().__init__(path)
        self._bundle = bundle
        tables = {member: name for member, name in bundle.members.items() if member.name == "data.csv"}
        sounds = {member: name for member, name in bundle.members.items() if member.name in SOUND_NAMES}
        # Results may have been saved in a folder inside the scene's.
        sounds = {member: name for member, name in sounds.items() if len(member.parts) == 1} or sounds
        imus = [member for member in tables if member.parent.name.startswith("imu")]
        self._check_single({member.parent.parent for member in imus})
        self._check_single({member.parent for member in sounds})
        if not imus and not sounds:
            raise RecordingError(f"{path} holds no recording: no bag, mav0/imu0/data.csv, audio.wav or audio.flac")
        sensors = {member.parent.name: name for member, name in tables.items()}
        self._imus = {member.parent.name: tables[member] for member in imus}
        self._truths = {key: sensors[key] for start in _TRUTH_FOLDERS for key in sensors if key.startswith(start)}
        self._sounds = list(sounds.values())
        self._motors = bundle.members.get(next(iter(sounds)).with_name("motors.csv")) if sounds else None

    @property
    def contents(self) -> frozenset[Content]:
        parts: dict[Content, object] = {
            "imu": self._imus,
            "truth": self._truths,
            "sound": self._sounds,
            "motors": self._motors,
        }
        return frozenset(kind for kind, part in parts.items() if part)

    @property
    def files(self) -> list[Path]:
        return [self._bundle.location(name) for name in self._bundle.members.values()]

    def imu_blocks(self, topic: str = "") -> Iterator[ImuSamples]:
        if not self._imus:
            raise RecordingError(f"{self.path} holds sound, and no IMU data")
        name = self._choose(self._imus, topic)
        with self._bundle.open(name) as file:
            for stamps, values in stamped_rows(Table(file, self._bundle.label(name)), IMU_COLUMNS):
                yield ImuSamples(stamps, np.ascontiguousarray(values[:, :3]), np.ascontiguousarray(values[:, 3:]))

    def truth(self, topic: str = "") -> Poses | None:
        if not self._truths and not topic:
            return None
        name = self._choose(self._truths, topic)
        with self._bundle.open(name) as file:
            stamps, poses = zip(*stamped_rows(Table(file, self._bundle.label(name)), POSE_COLUMNS), strict=True)
        return usable_poses(np.concatenate(stamps), np.concatenate(poses), self._bundle.label(name))

    def scene_blocks(self, settings: SceneSettings = DEFAULT_SETTINGS) -> Iterator[Sound | MotorSamples]:
        if not self._sounds:
            raise RecordingError(f"{self.path} holds IMU data, and no sound")
        if len(self._sounds) > 1:
            raise RecordingError(f"{self.path} holds both {' and '.join(self._sounds)}: remove one")
        if settings.topic or settings.motor_topic not in ("", "none"):
            raise RecordingError(f"{self.path} is not a bag, and has no topic {settings.topic or settings.motor_topic}")
        motors = self._motor_blocks(self._motors) if self._motors and not settings.motor_topic else iter(())
        waiting = first = next(motors, None)
        with self._bundle.open_on_disk(self._sounds[0]) as file:
            for sound in sound_blocks(file, settings.channel, self._bundle.label(self._sounds[0])):
                end = sound.time + len(sound.samples) / sound.rate
                while waiting and (due := int(np.searchsorted(waiting.times, end, side="right"))):
                    yield select_rows(waiting, slice(due))
                    waiting = select_rows(waiting, slice(due, None)) if due < len(waiting.times) else next(motors, None)
                yield sound
        if first and waiting is first:
            raise RecordingError(
                f"{self.path}: motors.csv starts at {first.times[0]:g} s, after the sound has ended; "
                "its times must count from the first audio sample"
            )

    def check_output(self, path: Path) -> None:
        super().check_output(path)
        if self._sounds and path.name.lower() in SOUND_NAMES and path.parent.resolve() == self.path.resolve():
            raise RecordingError(f"cannot write {path}: the recording would then hold two sounds")

    def _motor_blocks(self, name: str) -> Iterator[MotorSamples]:
        source, latest = self._bundle.label(name), -np.inf
        with self._bundle.open(name) as file:
            for block in motor_rows(Table(file, source)):
                reached = np.maximum(np.maximum.accumulate(block.times), latest)
                if (back := np.flatnonzero(reached - block.times > _MAX_DISORDER)).size:
                    jump = f"from {reached[back[0]]:g} to {block.times[back[0]]:g} s"
                    raise RecordingError(f"{source}: the time goes back {jump}; sort the rows by time")
                latest = reached[-1]
                yield select_rows(block, np.argsort(block.times, kind="stable"))

    def _choose(self, sensors: dict[str, str], topic: str) -> str:
        key = topic.strip("/").lower() or next(iter(sensors))
        if key not in sensors:
            raise RecordingError(f"{self.path} has no {topic}; of that kind it has {', '.join(sensors) or 'nothing'}")
        return sensors[key]

    def _check_single(self, folders: set[PurePosixPath]) -> None:
        if len(folders) > 1:
            listed = ", ".join(sorted(map(str, folders))[:8])
            raise RecordingError(f"{self.path} holds {len(folders)} recordings; give one of them: {listed}")
