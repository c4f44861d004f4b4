"""The audio node: microphone and motor data in, sound without the motor noise out."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from selfnoise.msg import EgonoiseState
from sensor_msgs.msg import Image

from egonoise_node.live import LiveSuppressor
from egonoise_node.live_spectrogram import LiveSpectrogram
from egonoise_node.model import load_model
from egonoise_node.motors import parse_ratios
from egonoise_node.node_outputs import AUDIO_TYPES, INFO, STAMPED, AudioOutput
from egonoise_node.node_settings import AudioNodeSettings
from egonoise_node.settings import SuppressorSettings
from selfnoise_common.errors import RecordingError
from selfnoise_common.findings import Finding
from selfnoise_common.limits import MAX_QUEUE, check_motor_count
from selfnoise_common.messages.audio import AudioDecoder, TimedSound
from selfnoise_common.messages.motors import MotorDecoder
from selfnoise_common.messages.settings import AudioSettings
from selfnoise_common.ros.feed import Wanted, message_class
from selfnoise_common.ros.inputs import Input, resolve_topics
from selfnoise_common.ros.node import SelfnoiseNode, run
from selfnoise_common.ros.parameters import Configuration, naming
from selfnoise_common.samples import Sound

MOTOR_TYPES = ("sensor_msgs/msg/JointState", "mavros_msgs/msg/ESCStatus", "mavros_msgs/msg/ESCTelemetry")
_STOPPED = 1.5  # s without audio, after which the last of it is published
_REFUSAL_MEMORY = 5.0  # s
_DEADLINE_CHECK = 0.01  # s
_SHORT_CHUNK = 0.025  # s
_LINGER = 0.2  # s
_PICTURE_FRAMES = 8


class EgonoiseNode(SelfnoiseNode):
    def __init__(self) -> None:
        super().__init__("egonoise_node", (AudioNodeSettings, AudioSettings, SuppressorSettings), EgonoiseState)
        settings = self.configuration[AudioNodeSettings]
        self._live = self._build(self.configuration)
        self._decoder = AudioDecoder(self.configuration[AudioSettings])
        self._motor_decoder = MotorDecoder()
        self._output: AudioOutput | None = None
        self._source: type | None = None
        self._frame = ""
        self._refused, self._refusal = 0, (-math.inf, "")
        self._pictures = self.output(Image, "~/spectrogram", 1)
        self._spectrogram: LiveSpectrogram | None = None
        self._deadlines = self.every(_DEADLINE_CHECK, self._release)
        self._deadlines.cancel()

        audio_topics = resolve_topics(self, "audio_topic", settings.audio_topic)
        beside = " ".join(topic.rpartition("/")[0] + "/audio_info" for topic in audio_topics)
        info_topics = resolve_topics(self, "audio_info_topic", settings.audio_info_topic or beside)
        motor_topics = resolve_topics(self, "motor_topic", settings.motor_topic)
        # The other audio_common_msgs has an AudioInfo too, but never publishes it alone.
        info_types = [INFO] if message_class(STAMPED) else []
        self._info = Input(self, "audio_info_topic", info_topics, Wanted(info_types, 1, True), self._on_info)
        self._motors = Input(self, "motor_topic", motor_topics, Wanted(MOTOR_TYPES, MAX_QUEUE), self._on_motors)
        self._audio = Input(
            self, "audio_topic", audio_topics, Wanted(AUDIO_TYPES, settings.queue_size), self._on_audio, self._on_type
        )
        self._audio.linger(_LINGER, self._motors, deadline=lambda: self._live.deadline)
        self.start(self._audio, self._motors, self._info)
        if not self._live.uses_motors:
            self.get_logger().info("motor data is not used: that takes ratios, or a model trained with it")

    def _build(self, configuration: Configuration) -> LiveSuppressor:
        settings = configuration[AudioNodeSettings]
        with naming("ratios"):
            ratios = parse_ratios(settings.ratios.replace(",", " ").split())
            check_motor_count(len(ratios), "the list")
        with naming("model"):
            model = load_model(Path(settings.model).expanduser()) if settings.model else None
            return LiveSuppressor(model, ratios, configuration[SuppressorSettings], self._publish)

    def reconfigure(self, new: Configuration, names: set[str]) -> None:
        if names & {"model", "ratios"}:
            live = self._build(new)
            self._live.flush()
            self._live = live
        self._live.configure(new[SuppressorSettings])

    def reset(self) -> None:
        self._live.reset()
        self._decoder.reset()

    def _on_type(self, kind: str) -> None:
        """Advertise the output before the first input, so that subscribers have matched by then."""
        if self._output is None:
            self._use_type(kind)

    def _use_type(self, kind: str) -> None:
        if self._output:
            self._live.flush()
            self._output.close()
        self._output = AudioOutput(self, kind, self.configuration[AudioNodeSettings].queue_size)
        self._source = message_class(kind)

    def _on_info(self, message: Any, _: int) -> None:
        self._decoder.describe(message)

    def _on_motors(self, message: Any, arrival: int) -> None:
        try:
            samples = self._motor_decoder.feed(message, arrival / 1e9)
        except RecordingError as error:
            self._refuse(error)
            return
        if samples:
            self._live.add_motors(samples)
        if self._live.holding:
            self._release()

    def _on_audio(self, message: Any, arrival: int) -> None:
        if type(message) is not self._source:
            self._use_type(next(kind for kind in AUDIO_TYPES if message_class(kind) is type(message)))
        self._info.drain()
        self._frame = message.header.frame_id if hasattr(message, "header") else ""
        self._motors.drain()
        self._take(lambda: self._decoder.feed(message, arrival / 1e9))

    def _take(self, decode: Callable[[], list[TimedSound]]) -> None:
        deadline = time.monotonic() + self.configuration[AudioNodeSettings].motor_wait
        try:
            for sound in decode():
                self._live.add_sound(sound, deadline)
        except RecordingError as error:
            self._refuse(error)
        self._release()

    def _release(self) -> None:
        self._live.release(time.monotonic())
        # Each chunk takes the waiting motor messages along, and after a short one the next comes soon enough.
        self._motors.wake_on_messages(self._live.held_chunk > _SHORT_CHUNK)
        if self._live.holding:
            self._deadlines.reset()
        else:
            self._deadlines.cancel()

    def _refuse(self, error: RecordingError) -> None:
        self._refused += 1
        self._refusal = (time.monotonic(), f"a message was refused: {error}")

    def _publish(self, sound: Sound) -> None:
        if self._output:
            self._output.publish(sound, self._decoder.sample_format, self._frame)

    def _draw(self, *frame: Any) -> None:
        spectrogram = self._spectrogram = self._spectrogram or LiveSpectrogram()
        spectrogram.add(*frame)
        if spectrogram.frames % _PICTURE_FRAMES == 0:
            pixels = spectrogram.image()
            image = Image(height=pixels.shape[0], width=pixels.shape[1], encoding="rgb8", step=pixels.shape[1] * 3)
            image.header.stamp = self.get_clock().now().to_msg()
            image.data.frombytes(pixels.tobytes())
            self._pictures.publish(image)

    def report(self) -> None:
        self._motors.drain()
        if self._audio.idle > _STOPPED:
            self._audio.drain()  # it may be this process that stood still
        if self._audio.idle > _STOPPED:
            self._take(self._decoder.flush)
            self._live.flush()
            self._motors.wake_on_messages(True)
        if self._output:
            self._output.announce()
        self._live.suppressor.on_frame = self._draw if self._pictures.subscribers else None
        super().report()

    def findings(self) -> list[Finding]:
        found = self._audio.findings() + self._decoder.findings() + self._live.suppressor.findings()
        if self._live.uses_motors:
            found += self._motors.findings() + self._motor_decoder.findings()
        if time.monotonic() - self._refusal[0] < _REFUSAL_MEMORY:
            found.append(Finding("message_refused", self._refusal[1], fatal=True))
        return found

    def state(self) -> EgonoiseState:
        suppressor = self._live.suppressor
        status = suppressor.status()
        return EgonoiseState(
            model=self.configuration[AudioNodeSettings].model,
            sample_rate=suppressor.rate if self._audio.received else 0,
            delay=suppressor.delay,
            input_level=status.input_level,
            output_level=status.output_level,
            motors=list(status.fundamentals),
            fundamentals=[float(value) for value in status.fundamentals.values()],
            received=self._audio.received,
            motor_messages=self._motors.received,
            dropped=self._audio.dropped + self._motors.dropped,
            refused=self._refused,
            lost_seconds=float(self._decoder.clock.lost_seconds),
            restarts=self._decoder.clock.restarts,
        )


def main() -> int:
    return run(EgonoiseNode)
