"""Uncompressed samples, under GStreamer's names for their formats."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from selfnoise_common.arrays import Floats, Integers


class Encoding(NamedTuple):
    dtype: str  # numpy's; 24 bits are widened to it
    width: int  # bytes
    bits: int  # 0 for floating point
    subtype: str  # soundfile's name


FORMATS = {
    "S16LE": Encoding("<i2", 2, 16, "PCM_16"),
    "S16BE": Encoding(">i2", 2, 16, "PCM_16"),
    "U16LE": Encoding("<u2", 2, 16, "PCM_16"),
    "S24LE": Encoding("<i4", 3, 24, "PCM_24"),
    "S24_32LE": Encoding("<i4", 4, 24, "PCM_24"),
    "S32LE": Encoding("<i4", 4, 32, "PCM_32"),
    "S32BE": Encoding(">i4", 4, 32, "PCM_32"),
    "F32LE": Encoding("<f4", 4, 0, "FLOAT"),
    "F32BE": Encoding(">f4", 4, 0, "FLOAT"),
    "F64LE": Encoding("<f8", 8, 0, "DOUBLE"),
    "U8": Encoding("u1", 1, 8, "PCM_U8"),
    "S8": Encoding("i1", 1, 8, "PCM_S8"),
}


@dataclass(frozen=True)
class PcmFormat:
    rate: int
    channels: int
    sample_format: str

    def __str__(self) -> str:
        return f"{self.rate} Hz, {self.channels} channel{'s' * (self.channels > 1)}, {self.sample_format}"

    @property
    def frame_bytes(self) -> int:
        return self.channels * FORMATS[self.sample_format].width


def decode(data: bytes, sample_format: str, channels: int = 1, channel: int = 0) -> Floats:
    """One channel of the whole frames in `data`, as float32 with full scale at ±1."""
    dtype, width, bits, _ = FORMATS[sample_format]
    count = len(data) // (width * channels) * channels
    if bits == 24:
        # In the top three bytes of an int32, the sign comes out right.
        wide = np.zeros((count // channels, 4), np.uint8)
        wide[:, 1:] = np.frombuffer(data, np.uint8, count * width).reshape(-1, width)[channel::channels, :3]
        return wide.view(dtype)[:, 0].astype(np.float32) * np.float32(2.0**-31)
    samples = np.frombuffer(data, dtype, count)[channel::channels].astype(np.float32)
    if bits:
        samples *= 2.0 ** (1 - bits)
    if "u" in dtype:
        samples -= 1
    return samples


def encode(samples: Floats, sample_format: str) -> bytes:
    """The inverse of `decode`, for one channel."""
    dtype, width, bits, _ = FORMATS[sample_format]
    if not bits:
        return samples.astype(dtype).tobytes()
    levels = quantize(samples, bits)
    stored = (levels + 2 ** (bits - 1) if "u" in dtype else levels).astype(dtype)
    return (stored.view(np.uint8).reshape(-1, 4)[:, :3] if width == 3 else stored).tobytes()


def quantize(samples: Floats, bits: int) -> Integers:
    """The nearest signed levels, as int32. What lies past full scale is clipped."""
    full_scale = 2.0 ** (bits - 1)
    levels = np.rint(np.multiply(samples, full_scale, dtype=np.float64))
    levels[np.isnan(levels)] = 0
    return np.minimum(np.maximum(levels, -full_scale), full_scale - 1).astype(np.int32)
