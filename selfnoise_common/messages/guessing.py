"""Working out the format of PCM that came with no AudioInfo, from its samples and its pace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.limits import check_sound
from selfnoise_common.messages import pcm
from selfnoise_common.messages.audio_types import Packet
from selfnoise_common.messages.settings import AudioSettings

_USUAL_RATE = 16_000  # audio_capture's default
_RATES = (8_000, 11_025, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
_LIKELY_FORMATS = ("S16LE", "F32LE", "S24_32LE", "S32LE", "S24LE", "S16BE", "U8")
_MAX_CHANNELS = 8
_RATE_TOLERANCE = 0.03
# The mean step from one sample to the next is 0.67 of full scale in random bytes, and about 0.5 if every other is.
_CLEAR_STEP, _LOUD_STEP = 0.3, 0.45
_MIN_MESSAGES = 6
_MIN_SPAN = 0.25  # s
_STEADY, _UNSTEADY = 0.02, 0.15  # spreads of the pace: little enough to decide early, and too much to use at all


@dataclass(frozen=True)
class Guess:
    format: pcm.PcmFormat
    doubt: str  # what to tell the user, unless the settings gave the rate
    provisional: bool  # made on digital silence, which shows no format and may be filler sent at any pace


def guess_format(packets: Sequence[Packet], settings: AudioSettings, final: bool) -> Guess | None:
    """Complete what the settings leave open. Unless `final`, return None if more packets would help."""
    rate, channels = settings.sample_rate, settings.channels
    layout = (rate, channels) if rate and channels else None
    stamps = [packet.stamp for packet in packets if packet.stamp is not None]
    times = stamps if len(stamps) == len(packets) else [packet.arrival for packet in packets]
    pace = _measure_pace(times, [len(packet.data) for packet in packets], _UNSTEADY if final else _STEADY)
    if not (layout or pace or final):
        return None
    data = b"".join(packet.data for packet in packets)
    sample_format = _guess_sample_format(data) if settings.sample_format == "auto" else settings.sample_format
    if pace and not layout:
        per_second = pace / pcm.FORMATS[sample_format].width
        layout = _guess_layout(pcm.decode(data, sample_format), per_second, rate, channels)
    if not (layout or final):
        return None
    guessed = pcm.PcmFormat(*(layout or (rate or _USUAL_RATE, channels or 1)), sample_format)
    check_sound(guessed.rate, guessed.channels, "the audio")
    basis = "which fits its pace" if layout else "which its pace does not confirm"
    doubt = f"the audio has no AudioInfo: taking it as {guessed}, {basis}; if wrong, set sample_rate and channels"
    return Guess(guessed, "" if rate and layout else doubt, layout != (_USUAL_RATE, 1) and not any(data))


def _guess_sample_format(data: bytes) -> str:
    """The likeliest format in which `data` is sound. Compressed data is noise in all of them."""
    halves = pcm.decode(data, "S16LE")
    if halves[1::2].any() and not halves[::2].any():
        return "S32LE"  # filled by a 16-bit converter
    for name in _LIKELY_FORMATS:
        with np.errstate(all="ignore"):
            samples = pcm.decode(data, name)
            if len(samples) < 2 or (np.abs(samples).max() < 4 and _step(samples, 1) < _CLEAR_STEP):
                return name
    if _step(halves, 1) < _LOUD_STEP:
        return "S16LE"
    raise RecordingError(
        "the audio has no AudioInfo, and looks compressed but not MP3; if it is PCM, set sample_format"
    )


def _measure_pace(times: Sequence[float], sizes: Sequence[int], spread: float) -> float | None:
    """Bytes per second, if the middle half of the estimates agree to within the fraction `spread`."""
    if len(times) < _MIN_MESSAGES or times[-1] - times[0] < _MIN_SPAN:
        return None
    reach = len(times) // 2
    clock, total = np.array(times), np.cumsum(sizes)
    seconds_per_byte = (clock[reach:] - clock[:-reach]) / (total[reach:] - total[:-reach])
    low, middle, high = np.percentile(seconds_per_byte, [25, 50, 75])
    return float(1 / middle) if high - low < spread * middle else None


def _guess_layout(samples: Floats, per_second: float, rate: int, channels: int) -> tuple[int, int] | None:
    """The usual rate and the channel count that give `per_second` interleaved samples. Pass 0 for what is unknown."""
    fitting = {
        count: candidate
        for count in ([channels] if channels else range(1, _MAX_CHANNELS + 1))
        for candidate in ([rate] if rate else _RATES)
        if abs(candidate * count / per_second - 1) < _RATE_TOLERANCE
    }
    if not channels and fitting.get(1) != _USUAL_RATE:
        channels = 1
        for count in fitting:
            if count > channels and count % channels == 0 and _is_interleaved(samples[::channels], count // channels):
                channels = count
        if rate and fitting:
            channels = next(iter(fitting))
    channels = channels or 1
    return (fitting[channels], channels) if channels in fitting else None


def _step(samples: Floats, lag: int) -> float:
    return float(np.abs(samples[lag:] - samples[:-lag]).mean())


def _is_interleaved(samples: Floats, count: int) -> bool:
    """Unlike channels make a sample nearer to the one `count` back than to the last; like ones make steps uneven."""
    steps = np.abs(np.diff(samples))
    by_channel = [steps[start::count].mean() for start in range(count)]
    return bool(_step(samples, count) < 0.8 * steps.mean() or max(by_channel) > 1.3 * min(by_channel))
