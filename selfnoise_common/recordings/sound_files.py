"""Reading one channel of a sound file."""

import logging
import os
import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import soundfile

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_sound
from selfnoise_common.samples import Sound

_BLOCKS_PER_SECOND = 2
_log = logging.getLogger(__name__)


def sound_blocks(file: IO[bytes], channel: int, source: str) -> Iterator[Sound]:
    try:
        # By descriptor: a file object is read through callbacks, in which Ctrl-C would pass for the end of the file.
        sound = soundfile.SoundFile(os.dup(file.fileno()))
    except soundfile.LibsndfileError as error:
        raise RecordingError(f"{source} is damaged, or is not a recording: {error.error_string}") from error
    with sound:
        rate, position = sound.samplerate, 0
        check_sound(rate, sound.channels, source)
        if channel >= sound.channels:
            raise RecordingError(f"{source} has no channel {channel}: its channels are 0 to {sound.channels - 1}")
        try:
            while len(frames := sound.read(rate // _BLOCKS_PER_SECOND, dtype="float32", always_2d=True)):
                yield Sound(np.ascontiguousarray(frames[:, max(channel, 0)]), rate, position / rate, sound.subtype)
                position += len(frames)
        except soundfile.LibsndfileError as error:
            raise RecordingError(f"{source} is truncated or damaged after {position / rate:.1f} s") from error
        if not position:
            raise RecordingError(f"{source} is empty: it holds no sound")
        # libsndfile reads what there is of a short WAV or AIFF, and says so only in its log.
        if re.search(r"(data|SSND) : \d+ \(should be \d+\)", sound.extra_info):
            _log.warning("%s is truncated: using the %.1f s that it holds", source, position / rate)
