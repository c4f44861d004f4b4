"""Clean sound as messages, in the family of those that came in."""

from array import array

from rclpy.qos import DurabilityPolicy, QoSProfile

from selfnoise_common.messages import pcm
from selfnoise_common.messages.audio import PORTAUDIO_FORMATS
from selfnoise_common.ros.feed import message_class
from selfnoise_common.ros.node import SelfnoiseNode
from selfnoise_common.ros.outputs import Output
from selfnoise_common.ros.stamps import to_stamp
from selfnoise_common.samples import Sound

BARE = "audio_common_msgs/msg/AudioData"
STAMPED = "audio_common_msgs/msg/AudioDataStamped"
DESCRIBED = "audio_common_msgs/msg/AudioStamped"
BUFFER = "naoqi_bridge_msgs/msg/AudioBuffer"
INFO = "audio_common_msgs/msg/AudioInfo"
AUDIO_TYPES = (BARE, STAMPED, DESCRIBED, BUFFER)

_PORTAUDIO_CODES = {sample_format: (code, field) for code, (field, sample_format) in PORTAUDIO_FORMATS.items()}
_FRONT_CENTRE = 1  # in an AudioBuffer's channel map


class AudioOutput:
    """The publishers that go with input of type `source`.

    Beside `audio_denoised`, ros-drivers' family gets `audio_denoised_info`, and where the first is stamped also
    `audio_denoised_data`, because audio_play takes only bare AudioData.
    """

    def __init__(self, node: SelfnoiseNode, source: str, depth: int) -> None:
        self.source = source
        self._node = node
        self._kind = STAMPED if source == BUFFER and message_class(STAMPED) else source
        self._main = node.output(message_class(self._kind), "audio_denoised", depth)
        self._message = self._main.kind()  # used again and again, since making one costs more than filling it
        self._bare: Output | None = None
        self._info: Output | None = None
        self._format: tuple[int, str] | None = None
        if self._kind == STAMPED:
            self._bare = node.output(message_class(BARE), "audio_denoised_data", depth)
        if self._kind in (BARE, STAMPED):
            latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._info = node.output(message_class(INFO), "audio_denoised_info", latched)

    def close(self) -> None:
        for output in filter(None, (self._main, self._bare, self._info)):
            self._node.destroy_publisher(output.publisher)

    def announce(self) -> None:
        """Say what the format is. This is repeated, since a volatile subscriber misses the latched message."""
        if self._info and self._format:
            rate, sample_format = self._format
            bitrate = rate * pcm.FORMATS[sample_format].width * 8 // 1000  # kbit/s, as audio_capture gives it
            self._info.publish(
                self._info.kind(
                    channels=1, sample_rate=rate, sample_format=sample_format, bitrate=bitrate, coding_format="wave"
                )
            )

    def publish(self, sound: Sound, sample_format: str, frame: str) -> None:
        if self._format != (sound.rate, sample_format):
            self._format, self._message = (sound.rate, sample_format), self._main.kind()
            self.announce()
        message = self._message
        if self._kind != BARE:
            # An AudioBuffer's stamp marks the end of its sound, and the others' the start.
            time = sound.time + (self._kind == BUFFER) * len(sound.samples) / sound.rate
            message.header.stamp, message.header.frame_id = to_stamp(round(time * 1e6) * 1000), frame
        if self._kind == DESCRIBED:
            info = message.audio.info
            info.format, field = _PORTAUDIO_CODES[sample_format]
            info.channels, info.rate, info.chunk = 1, sound.rate, len(sound.samples)
            data = getattr(message.audio.audio_data, field)
        elif self._kind == BUFFER:
            message.frequency, message.channel_map = sound.rate, array("B", [_FRONT_CENTRE])
            data = message.data
        else:
            data = (message if self._kind == BARE else message.audio).data
        del data[:]
        data.frombytes(pcm.encode(sound.samples, sample_format))
        self._main.publish(message)
        if self._bare and self._bare.subscribers:
            self._bare.publish(message.audio)
