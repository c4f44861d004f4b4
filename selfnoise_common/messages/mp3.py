"""Recognising MP3 anywhere in a stream, and decoding it frame by frame."""

import re
from typing import Any, NamedTuple

import numpy as np

from selfnoise_common.arrays import Floats

# Samples by which decoded sound trails the encoder's input: 576 in LAME, and 529 in the decoder's filter bank.
CODEC_DELAY = 1105

_SYNC = re.compile(rb"\xff(?=[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].)", re.DOTALL)  # layer III of MPEG 2.5, 2 and 1
_RATES = {0: (11025, 12000, 8000), 2: (22050, 24000, 16000), 3: (44100, 48000, 32000)}
_KILOBITS_MPEG1 = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_KILOBITS_MPEG2 = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_LONGEST_FRAME = 1441  # bytes
_FRAMES_AS_PROOF = 4


class Frame(NamedTuple):
    """What a frame's header says."""

    rate: int
    channels: int
    samples: int
    size: int  # bytes

    def matches(self, other: "Frame") -> bool:
        return self[:2] == other[:2]


def frame_at(data: bytes, start: int) -> Frame | None:
    if not _SYNC.match(data, start) or (rate_code := data[start + 2] >> 2 & 3) == 3:
        return None
    version = data[start + 1] >> 3 & 3
    samples, kilobits = (1152, _KILOBITS_MPEG1) if version == 3 else (576, _KILOBITS_MPEG2)
    rate = _RATES[version][rate_code]
    size = samples * 125 * kilobits[data[start + 2] >> 4] // rate + (data[start + 2] >> 1 & 1)
    return Frame(rate, 1 if data[start + 3] >> 6 == 3 else 2, samples, size)


def starts_with_frames(data: bytes) -> bool:
    """A quick hint: whether `data` is one whole frame, or starts with two."""
    frame = frame_at(data, 0)
    return frame is not None and (frame.size == len(data) or frame_at(data, frame.size) is not None)


def find_stream(data: bytes) -> tuple[Frame | None, bool]:
    """Look for frames that follow one another. Return the first, and whether more data could change the answer."""
    undecided = len(data) < _LONGEST_FRAME + 4 or data.startswith(b"ID3")
    for sync in _SYNC.finditer(data):
        position, count = sync.start(), 0
        first = frame = frame_at(data, position)
        while first and frame and frame.matches(first):
            position, count = position + frame.size, count + 1
            if count == _FRAMES_AS_PROOF:
                return first, False
            frame = frame_at(data, position)
        undecided |= position + 4 > len(data) and (count > 1 or sync.start() < _LONGEST_FRAME)
    return None, undecided


class Mp3Stream:
    """Decodes the frames that are like `first`, however the stream is cut into pieces."""

    def __init__(self, first: Frame) -> None:
        import av  # FFmpeg takes 17 MB, which a robot that sends PCM should not pay

        self.first = first
        self.skipped = 0  # bytes since the last frame
        self._av = av
        self._codec: Any = av.CodecContext.create("mp3float", "r")
        self._rest = b""

    def decode(self, data: bytes, channel: int) -> Floats:
        data, position = self._rest + data, 0
        pieces: list[Floats] = [np.zeros(0, np.float32)]
        while sync := _SYNC.search(data, position):
            self.skipped += sync.start() - position
            position = sync.start()
            frame = frame_at(data, position)
            if not frame or not frame.matches(self.first):
                position, self.skipped = position + 1, self.skipped + 1
                continue
            if position + frame.size > len(data):
                break
            pieces.append(self._decode_frame(data[position : position + frame.size], channel))
            position, self.skipped = position + frame.size, 0
        else:
            passed = max(len(data) - 3 - position, 0)  # the last bytes may begin a header
            position, self.skipped = position + passed, self.skipped + passed
        self._rest = data[position:]
        return np.concatenate(pieces)

    def _decode_frame(self, data: bytes, channel: int) -> Floats:
        if data[4:42].lstrip(b"\0").startswith((b"Xing", b"Info")):
            return np.zeros(0, np.float32)  # a file's table of contents, dressed as a frame
        try:
            (frame,) = self._codec.decode(self._av.Packet(data))
            return np.frombuffer(frame.planes[channel], np.float32, self.first.samples)
        except (self._av.FFmpegError, ValueError):
            return np.zeros(self.first.samples, np.float32)  # a damaged frame still takes its time
