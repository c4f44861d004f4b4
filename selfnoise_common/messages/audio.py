"""From any driver's audio messages to mono sound with times."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile

from selfnoise_common.arrays import Floats
from selfnoise_common.errors import RecordingError
from selfnoise_common.findings import Finding
from selfnoise_common.messages import guessing, mp3, pcm
from selfnoise_common.messages.audio_types import PORTAUDIO_FORMATS, Packet, stated_format, unpack
from selfnoise_common.messages.clock import AudioClock
from selfnoise_common.messages.headers import Message
from selfnoise_common.messages.settings import AudioSettings
from selfnoise_common.samples import Sound

__all__ = ["PORTAUDIO_FORMATS", "AudioDecoder", "TimedSound"]

_PATIENCE = 2.0  # s for which audio of unclear format is held
_MAX_HELD_BYTES, _MAX_HELD_MESSAGES = 2**21, 4096
_MAX_BYTES_WITHOUT_FRAME = 2**13
_PAUSE = 1.0  # s, after which the driver may have been started again with another coding
_CONTAINERS = {b"OggS": "Ogg", b"fLaC": "FLAC", b"\x1aE\xdf\xa3": "WebM"}


@dataclass(frozen=True)
class TimedSound(Sound):
    restart: bool = False  # time went back or the format changed, so this does not continue what came before


class AudioDecoder:
    """Decodes one topic of AudioData, AudioDataStamped, AudioStamped or AudioBuffer.

    The first two do not say what they hold. They are kept back until it is clear whether they are MP3 and, if they
    are PCM and no AudioInfo has come, what their format is. After a `RecordingError` the decoder can still be fed.
    """

    def __init__(self, settings: AudioSettings | None = None) -> None:
        self.clock = AudioClock()
        self._settings = settings or AudioSettings()
        self._info: Message | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the stream, except for its AudioInfo."""
        self.clock.reset()
        self._guess: guessing.Guess | None = None
        self._source: pcm.PcmFormat | mp3.Mp3Stream | None = None  # how AudioData is read; None while it is held
        self._current: pcm.PcmFormat | None = None
        self._held: list[Packet] = []
        self._rest = b""
        self._arrival = 0.0
        self._zero: Packet | None = None
        self._stamp: float | None = None
        self._unstamped = 0.0  # s of sound since the last stamp
        self._offset: float | None = None  # of the stamps' clock against the arrivals'

    @property
    def sample_format(self) -> str:
        """That of the latest sound, or S16LE for MP3."""
        return self._current.sample_format if self._current else "S16LE"

    def describe(self, info: Message) -> None:
        """Take the stream's AudioInfo, whenever it comes."""
        if info != self._info:
            self._info, self._source = info, None

    def preview(self, messages: Iterable[tuple[Message, float]]) -> None:
        """Work out the format before feeding starts, from the first of a recording's messages that are not silent."""
        trial = AudioDecoder(self._settings)
        for message, arrival in dropwhile(lambda entry: not any(unpack(*entry).data), messages):
            if trial.feed(message, arrival):
                break
        trial.flush()
        self._guess = trial._guess

    def feed(self, message: Message, arrival: float) -> list[TimedSound]:
        """Decode a message that arrived at the given time, in s on the clock of the motors' stamps."""
        packet = unpack(message, arrival)
        if not packet.data:
            return []
        return [sound for ready in self._sort_out_stamps(packet) for sound in self._take(ready)]

    def flush(self) -> list[TimedSound]:
        """Give up what is held, when the stream ends or stops."""
        zero, self._zero = self._zero, None
        sounds = self._take(zero) if zero else []
        return sounds + (self._release(final=True) if self._held else [])

    def findings(self) -> list[Finding]:
        found = self.clock.findings()
        if self._guess and self._guess.doubt and self._source is self._guess.format:
            found.append(Finding("audio_format_assumed", self._guess.doubt))
        return found

    def _sort_out_stamps(self, packet: Packet) -> list[Packet]:
        """Remove stamps that say nothing. A zero waits for the next, since simulated time does start at zero."""
        stamp, last = packet.stamp, self._stamp
        self._stamp = stamp
        if stamp == last or not stamp:
            packet.stamp = None
        if stamp == 0 and last != 0:
            self._zero = packet
            return []
        zero, self._zero = self._zero, None
        if zero and stamp and stamp <= _PATIENCE:
            zero.stamp = 0.0
        return [zero, packet] if zero else [packet]

    def _take(self, packet: Packet) -> list[TimedSound]:
        if packet.format:
            return self._decode(packet, packet.format)
        paused, self._arrival = packet.arrival - self._arrival > _PAUSE, packet.arrival
        if self._guess and self._guess.provisional and any(packet.data):
            self._guess = self._source = None
        if isinstance(self._source, mp3.Mp3Stream):
            if self._source.skipped > _MAX_BYTES_WITHOUT_FRAME:
                self._source = None
        elif paused or mp3.starts_with_frames(packet.data):
            self._source = None
        if self._source:
            return self._decode(packet, self._source)
        self._held.append(packet)
        full = len(self._held) >= _MAX_HELD_MESSAGES or sum(len(held.data) for held in self._held) > _MAX_HELD_BYTES
        return self._release(final=full or packet.arrival - self._held[0].arrival > _PATIENCE)

    def _release(self, final: bool) -> list[TimedSound]:
        held, self._held = self._held, []  # so that an error drops them
        self._source = self._identify(held, final)
        if not self._source:
            self._held = held
            return []
        return [sound for packet in held for sound in self._decode(packet, self._source)]

    def _identify(self, held: list[Packet], final: bool) -> pcm.PcmFormat | mp3.Mp3Stream | None:
        data = b"".join(packet.data for packet in held)
        if container := _CONTAINERS.get(data[:4]):
            raise RecordingError(f"the audio is {container}, and only PCM and MP3 can be read")
        frame, undecided = mp3.find_stream(data)
        if frame:
            return mp3.Mp3Stream(frame)
        if undecided and not final:
            return None
        if self._info is not None:
            stated = stated_format(self._info)
            if not stated and final:
                raise RecordingError("the AudioInfo says that the audio is MP3, but it holds no MP3 frames")
            return stated
        self._guess = self._guess or guessing.guess_format(held, self._settings, final)
        return self._guess.format if self._guess else None

    def _decode(self, packet: Packet, source: pcm.PcmFormat | mp3.Mp3Stream) -> list[TimedSound]:
        compressed = isinstance(source, mp3.Mp3Stream)
        layout = pcm.PcmFormat(*source.first[:2], "S16LE") if isinstance(source, mp3.Mp3Stream) else source
        channel = self._settings.channel if self._settings.channel >= 0 else packet.best_channel
        if channel >= layout.channels:
            raise RecordingError(f"the audio has no channel {channel}: its channels are 0 to {layout.channels - 1}")
        changed = self._current is not None and layout != self._current
        if changed:
            self.clock.reset()
            self._rest = b""
        if isinstance(source, mp3.Mp3Stream):
            samples = source.decode(packet.data, channel)
        else:
            samples = self._decode_pcm(packet, layout, channel)
        if not len(samples):
            return []
        self._current = layout
        time, went_back = self._place(packet, len(samples) / layout.rate)
        time -= compressed * mp3.CODEC_DELAY / layout.rate
        return [TimedSound(samples, layout.rate, time, pcm.FORMATS[layout.sample_format].subtype, changed or went_back)]

    def _decode_pcm(self, packet: Packet, layout: pcm.PcmFormat, channel: int) -> Floats:
        data = self._rest + packet.data
        # A byte stream may be cut inside a frame. A message that states its format starts with a whole one.
        self._rest = b"" if packet.format else data[len(data) - len(data) % layout.frame_bytes :]
        return pcm.decode(data, layout.sample_format, layout.channels, channel)

    def _place(self, packet: Packet, duration: float) -> tuple[float, bool]:
        arrived = packet.arrival - duration
        if packet.stamp is not None:
            start = packet.stamp - packet.stamps_end * duration
            self._offset, self._unstamped = start - arrived, 0.0
            return self.clock.place(start, duration, stamped=True)
        self._unstamped += duration
        if self._offset is not None and self._unstamped < _PAUSE:
            return self.clock.place(None, duration, stamped=False)
        return self.clock.place(arrived + (self._offset or 0.0), duration, stamped=False)
