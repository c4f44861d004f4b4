"""Sending a recording's messages at their pace."""

import heapq
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState

from selfnoise_cli.player import events
from selfnoise_cli.player.events import Event
from selfnoise_cli.player.settings import PlaySettings
from selfnoise_cli.player.truth import displayed_truth
from selfnoise_common.errors import RecordingError
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings import Recording
from selfnoise_common.ros.outputs import Output
from selfnoise_common.ros.stamps import to_stamp
from selfnoise_common.ros.starting import start_ros
from selfnoise_common.samples import Poses, Sound

_DEPTH = 2000
_CLOCK_PERIOD = 25_000_000  # ns; a faster /clock costs each Python node that follows it dearly
_LONGEST_PAUSE, _DISORDER = 5 * 10**9, 10**9 // 2  # ns; a larger step, ahead or back, is a jump in time
_SAME_CLOCK = 60 * 10**9  # ns
_SETTLE = 0.5  # s for subscribers to match this side too
_log = logging.getLogger(__name__)


def play(recording: Recording, settings: PlaySettings, scene: SceneSettings, ros_arguments: list[str]) -> None:
    kinds = _topics(recording)
    shift = _scene_shift(recording, settings, scene) if "audio" in kinds else 0
    truth = displayed_truth(recording, settings) if "imu/attitude_true" in kinds else None
    # Without rclpy's handlers, Ctrl-C interrupts a sleep like that of any other command.
    start_ros(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node("selfnoise_player", start_parameter_services=False)
        outputs = {topic: Output(node, kind, topic, _DEPTH) for topic, kind in kinds.items()}
        _wait_for_subscribers([outputs[topic] for topic in ("imu/data", "audio") if topic in kinds], settings)
        while True:
            _send(_events(recording, settings, scene, shift, truth), outputs, settings.speed)
            if not settings.loop:
                break
        for output in outputs.values():
            if output.unsent:
                _log.warning("%d messages could not be published on %s", output.unsent, output.publisher.topic_name)
            output.publisher.wait_for_all_acked(Duration(seconds=3))
    finally:
        rclpy.try_shutdown()


def _topics(recording: Recording) -> dict[str, Any]:
    held = recording.contents
    kinds: dict[str, Any] = {}
    if "imu" in held:
        kinds |= {"imu/data": Imu} | ({"imu/attitude_true": PoseStamped} if "truth" in held else {})
    if "sound" in held:
        kinds |= {"audio": events.audio_class("AudioDataStamped"), "audio_info": events.audio_class("AudioInfo")}
        kinds |= {"joint_states": JointState} if "motors" in held else {}
    if not kinds:
        raise RecordingError(f"{recording.path} holds neither IMU data nor sound")
    return kinds | {"/clock": Clock}


def _scene_shift(recording: Recording, settings: PlaySettings, scene: SceneSettings) -> int:
    """What to add to the sound's times, in ns. A file's start at zero, which in a header means "no stamp"."""
    start = round(next(block.time for block in recording.scene_blocks(scene) if isinstance(block, Sound)) * 1e9)
    if "imu" not in recording.contents:
        return 0 if start else int(time.time()) * 10**9
    imu_start = int(next(recording.imu_blocks(settings.imu_topic)).stamps[0])
    return 0 if start and abs(imu_start - start) < _SAME_CLOCK else imu_start - start


def _events(
    recording: Recording, settings: PlaySettings, scene: SceneSettings, shift: int, truth: Poses | None
) -> Iterator[Event]:
    streams = [events.truth_events(truth)] if truth else []
    if "imu" in recording.contents:
        streams.append(events.imu_events(recording.imu_blocks(settings.imu_topic)))
    if "sound" in recording.contents:
        streams.append(events.scene_events(recording.scene_blocks(scene), shift))
    return heapq.merge(*streams, key=lambda event: event.time)


def _wait_for_subscribers(outputs: list[Output], settings: PlaySettings) -> None:
    started, told = time.monotonic(), False
    while sum(output.subscribers for output in outputs) < settings.subscribers:
        waited = time.monotonic() - started
        if waited > settings.wait:
            break
        if waited > 3 and not told:
            told = True
            topics = " or ".join(output.publisher.topic_name for output in outputs)
            _log.warning("waiting up to %g s for a node to subscribe to %s", settings.wait, topics)
        time.sleep(0.02)
    time.sleep(_SETTLE)


def _send(stream: Iterable[Event], outputs: Mapping[str, Output], speed: float) -> None:
    stream = iter(stream)
    first = next(stream)
    due, latest, ticked = time.monotonic(), first.time, -_CLOCK_PERIOD
    for event in chain([first], stream):
        step = event.time - latest
        if step > 0 or step < -_DISORDER:
            latest = event.time
        if 0 < step < _LONGEST_PAUSE:
            due += step / 1e9 / speed
            time.sleep(max(due - time.monotonic(), 0))
        if abs(latest - ticked) >= _CLOCK_PERIOD * max(speed, 1):
            ticked = latest
            outputs["/clock"].publish(Clock(clock=to_stamp(latest)))
        outputs[event.topic].publish(event.message)
