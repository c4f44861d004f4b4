"""The one type that every reader gives."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from selfnoise_common.arrays import Booleans, Floats, Integers
from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.samples import ImuSamples, MotorSamples, Poses, Scene, Sound

Content = Literal["imu", "truth", "sound", "motors"]

DEFAULT_SETTINGS = SceneSettings()
_GAP = 0.02  # s of lost sound whose motor readings are left out
_ROUNDING = 1e-5  # s
_log = logging.getLogger(__name__)


class Recording(ABC):
    """Sensor data on disk. Each call reads afresh and leaves no file open, and the `_blocks` ones stream.

    Asking for what it does not hold raises a `RecordingError`, except that `truth` and a scene's motors can be None.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.resolve().name if path.is_dir() else path.stem.removesuffix(".tar")

    @property
    @abstractmethod
    def contents(self) -> frozenset[Content]:
        """The kinds of data in it, known without reading them."""

    @property
    @abstractmethod
    def files(self) -> list[Path]:
        """The files that it is read from."""

    @abstractmethod
    def imu_blocks(self, topic: str = "") -> Iterator[ImuSamples]:
        """The IMU's readings in the order recorded, as one or more blocks, none of them empty."""

    @abstractmethod
    def truth(self, topic: str = "") -> Poses | None:
        """The ground truth, in its own frame and on its own clock."""

    @abstractmethod
    def scene_blocks(self, settings: SceneSettings = DEFAULT_SETTINGS) -> Iterator[Sound | MotorSamples]:
        """One or more Sounds of one rate, each preceded by the motor data up to its end."""

    def imu(self, topic: str = "") -> ImuSamples:
        blocks = list(self.imu_blocks(topic))
        return ImuSamples(
            np.concatenate([block.stamps for block in blocks]),
            np.concatenate([block.rates for block in blocks]),
            np.concatenate([block.accelerations for block in blocks]),
            blocks[0].frame,
        )

    def scene(self, settings: SceneSettings = DEFAULT_SETTINGS) -> Scene:
        """All the sound, with the motors' times moved so that it lines up with them even where chunks were lost."""
        sounds: list[Sound] = []
        motors: list[MotorSamples] = []
        waiting: list[MotorSamples] = []
        count, shift = 0, 0.0
        for block in self.scene_blocks(settings):
            if isinstance(block, MotorSamples):
                waiting.append(block)
                continue
            sounds.append(block)
            previous, shift = shift, sounds[0].time + count / block.rate - block.time
            count += len(block.samples)
            for readings in waiting:
                heard = (
                    select_rows(readings, readings.times >= block.time) if abs(shift - previous) > _GAP else readings
                )
                motors.append(replace(heard, times=heard.times + shift) if abs(shift) > _ROUNDING else heard)
            waiting.clear()
        sound = replace(sounds[0], samples=np.concatenate([block.samples for block in sounds]))
        return Scene(sound, join_motors(motors) if motors else None)

    def check_output(self, path: Path) -> None:
        """Refuse an output path that would replace a part of this recording."""
        if path.exists() and any(path.samefile(file) for file in self.files):
            raise RecordingError(f"cannot write {path}: it is part of the recording being read")


def join_motors(blocks: Sequence[MotorSamples]) -> MotorSamples:
    """Put readings of differing motors in one table, in the order given."""
    names, units = blocks[0].names, blocks[0].units
    times = np.concatenate([block.times for block in blocks])
    if all(block.names == names and block.units == units for block in blocks):
        return MotorSamples(names, units, times, np.concatenate([block.values for block in blocks]))
    keys = dict.fromkeys(key for block in blocks for key in zip(block.names, block.units, strict=True))
    columns = {key: column for column, key in enumerate(keys)}
    values = np.full((len(times), len(columns)), np.nan)
    row = 0
    for block in blocks:
        places = [columns[key] for key in zip(block.names, block.units, strict=True)]
        values[row : row + len(block.times), places] = block.values
        row += len(block.times)
    return MotorSamples(tuple(name for name, _ in keys), tuple(unit for _, unit in keys), times, values)


def select_rows(motors: MotorSamples, rows: slice | Integers | Booleans) -> MotorSamples:
    return replace(motors, times=motors.times[rows], values=motors.values[rows])


def usable_poses(stamps: Integers, poses: Floats, source: str) -> Poses | None:
    """Sort rows of x, y, z, qw, qx, qy, qz by stamp, without repeats and those where the tracker lost the body."""
    norms = np.linalg.norm(poses[:, 3:], axis=1)
    usable = np.flatnonzero(np.isfinite(poses).all(axis=1) & (np.abs(norms - 1) < 0.1))
    stamps, first = np.unique(stamps[usable], return_index=True)
    if len(stamps) < 2:
        _log.warning("%s is not used as ground truth: it has no two poses with a time and a unit quaternion", source)
        return None
    rows = usable[first]
    return Poses(stamps, poses[rows, 3:] / norms[rows, None], poses[rows, :3])
