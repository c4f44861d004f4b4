"""The drivers' four audio messages, reduced to what they have in common."""

from dataclasses import dataclass

from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_message_size, check_sound
from selfnoise_common.messages.headers import Message, stamp_seconds
from selfnoise_common.messages.pcm import FORMATS, PcmFormat

# PortAudio's codes, as mgonzs13's AudioInfo holds them, with the array that each fills.
PORTAUDIO_FORMATS = {
    1: ("float32_data", "F32LE"),
    2: ("int32_data", "S32LE"),
    8: ("int16_data", "S16LE"),
    16: ("int8_data", "S8"),
    32: ("uint8_data", "U8"),
}
_FRONT_MICROPHONES = (1, 0, 2)  # AudioBuffer's codes for centre, left and right


@dataclass(slots=True)
class Packet:
    data: bytes
    arrival: float  # s
    stamp: float | None = None  # s
    stamps_end: bool = False  # whether the stamp marks the end of the sound, as an arrival does
    format: PcmFormat | None = None
    best_channel: int = 0


def unpack(message: Message, arrival: float) -> Packet:
    if hasattr(message, "channel_map"):  # naoqi's AudioBuffer, stamped when it reaches the driver
        places = list(message.channel_map)
        front = next((places.index(place) for place in _FRONT_MICROPHONES if place in places), 0)
        stated = _checked(PcmFormat(message.frequency, len(places), "S16LE"), "the AudioBuffer")
        return Packet(_raw(message.data), arrival, stamp_seconds(message), True, stated, front)
    if not hasattr(message, "audio"):  # ros-drivers' AudioData
        return Packet(_raw(message.data), arrival)
    if not hasattr(message.audio, "info"):  # ros-drivers' AudioDataStamped, with GStreamer's time of the first sample
        return Packet(_raw(message.audio.data), arrival, stamp_seconds(message))
    info = message.audio.info  # mgonzs13's AudioStamped, stamped just before the driver waits for these samples
    if info.format not in PORTAUDIO_FORMATS:
        raise RecordingError(f"the AudioStamped has format {info.format}, not one of {list(PORTAUDIO_FORMATS)}")
    field, sample_format = PORTAUDIO_FORMATS[info.format]
    stated = _checked(PcmFormat(info.rate, info.channels, sample_format), "the AudioStamped")
    return Packet(_raw(getattr(message.audio.audio_data, field)), arrival, stamp_seconds(message), format=stated)


def stated_format(info: Message) -> PcmFormat | None:
    """What a ros-drivers AudioInfo describes: PCM, or None for MP3."""
    coding, sample_format = info.coding_format.lower(), info.sample_format.upper() or "S16LE"
    if coding == "mp3":
        return None
    if coding not in ("wave", "wav", "pcm", "raw", ""):
        raise RecordingError(f"the audio is coded as {info.coding_format!r}, and only wave and mp3 can be read")
    sample_format = sample_format.replace("_LE", "LE").replace("_BE", "BE")  # ALSA's spelling
    if sample_format not in FORMATS:
        raise RecordingError(f"the audio's sample format is {info.sample_format!r}, not one of {', '.join(FORMATS)}")
    return _checked(PcmFormat(info.sample_rate, info.channels, sample_format), "the AudioInfo")


def _checked(stated: PcmFormat, source: str) -> PcmFormat:
    check_sound(stated.rate, stated.channels, source)
    return stated


def _raw(array: Message) -> bytes:
    """The bytes of an array.array, a numpy array or bytes."""
    view = memoryview(array)
    check_message_size(view.nbytes, "an audio message")
    return view.tobytes()
