"""Writing results. The file's ending chooses the format, and a failure leaves any earlier file whole."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from selfnoise_common.arrays import Floats, Integers
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import replacing
from selfnoise_common.messages.pcm import quantize
from selfnoise_common.samples import ImuSamples, Sound

_BAG_SUFFIXES = (".bag", ".mcap", ".db3")
_SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aiff", ".w64")
_CSV_HEADER = "timestamp [ns],wx,wy,wz,qw,qx,qy,qz\n"
_CSV_ROW = "%d" + ",%.12g" * 7 + "\n"
_PCM_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}


def write_attitudes(path: Path, blocks: Iterable[tuple[ImuSamples, Floats]]) -> None:
    """Write clean readings and their attitudes, (N, 4) as w, x, y, z."""
    if path.suffix.lower() in _BAG_SUFFIXES:
        from selfnoise_common.recordings.bags.writing import write_imu_bag

        write_imu_bag(path, blocks)
        return
    if path.suffix.lower() != ".csv":
        raise SelfnoiseError(f"cannot write {path}: its name must end in .csv, .bag, .mcap or .db3")
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.write(_CSV_HEADER)
        for imu, attitudes in blocks:
            columns = imu.stamps.tolist(), *imu.rates.T.tolist(), *attitudes.T.tolist()
            file.writelines(map(_CSV_ROW.__mod__, zip(*columns, strict=True)))


def write_sound(path: Path, blocks: Iterable[Sound]) -> None:
    """Write mono sound at the first block's rate, and in its sample format if the file's format has it."""
    if path.suffix.lower() in _BAG_SUFFIXES:
        from selfnoise_common.recordings.bags.writing import write_sound_bag

        write_sound_bag(path, blocks)
        return
    if path.suffix.lower() not in _SOUND_SUFFIXES:
        raise SelfnoiseError(f"cannot write {path}: its name must end in {', '.join(_SOUND_SUFFIXES + _BAG_SUFFIXES)}")
    container = path.suffix[1:].upper()
    with replacing(path) as scratch:
        sounds = iter(blocks)
        first = next(sounds)
        subtype = _nearest_subtype(container, first.subtype)
        try:
            with soundfile.SoundFile(scratch, "w", first.rate, 1, subtype, format=container) as file:
                for sound in chain([first], sounds):
                    file.write(_stored(sound.samples, subtype))
        except soundfile.LibsndfileError as error:
            raise SelfnoiseError(f"cannot write {path}: {error.error_string}") from error


def _nearest_subtype(container: str, subtype: str) -> str:
    if container == "MP3" or subtype in ("MPEG_LAYER_III", "VORBIS", "OPUS"):
        return str(soundfile.default_subtype(container))
    nearest = ["PCM_U8", "PCM_S8"] if _PCM_BITS.get(subtype) == 8 else ["PCM_24"]
    choices = (choice for choice in [subtype, *nearest] if soundfile.check_format(container, choice))
    return str(next(choices, soundfile.default_subtype(container)))


def _stored(samples: Floats, subtype: str) -> Floats | Integers:
    """Round here, since libsndfile's own scaling does not give back the integers that it read."""
    if subtype in ("FLOAT", "DOUBLE"):
        return samples
    if subtype not in _PCM_BITS:
        return np.clip(samples, -1, 1 - 2**-15)
    return quantize(samples, _PCM_BITS[subtype]) << (32 - _PCM_BITS[subtype])
