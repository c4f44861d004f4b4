"""What `audio train` and `audio denoise` share."""

import argparse
from collections.abc import Callable, Iterable

from selfnoise_common.errors import SettingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import Recording
from selfnoise_common.samples import Sound
from selfnoise_common.settings import Settings


def add_ratio(parser: argparse.ArgumentParser) -> None:
    text = "a motor's fundamental in cycles per revolution, if you know it; once for each motor"
    parser.add_argument("--ratio", action="append", default=[], metavar="MOTOR=N", help=text)


def refuse_changes(settings: Settings, reason: str) -> None:
    """Refuse options that would have no effect."""
    for name, declared in settings.declarations().items():
        if getattr(settings, name) != declared.default:
            raise SettingError(f"--{name.replace('_', '-')} has no effect {reason}")


def check_lengths(recordings: Iterable[Recording], settings: SceneSettings, check: Callable[[float], None]) -> None:
    """Pass the running total of seconds to `check`, which can refuse a recording before it fills the memory."""
    seconds = 0.0
    for recording in recordings:
        for block in recording.scene_blocks(settings):
            if isinstance(block, Sound):
                seconds += len(block.samples) / block.rate
                check(seconds)
