"""A bag's sound and motor data, through the decoders that the node uses."""

import heapq
import logging
from collections import deque
from collections.abc import Iterator
from operator import itemgetter

from selfnoise_common.errors import RecordingError
from selfnoise_common.findings import Finding
from selfnoise_common.limits import check_motor_count
from selfnoise_common.messages.audio import AudioDecoder
from selfnoise_common.messages.headers import Message
from selfnoise_common.messages.motors import MotorDecoder
from selfnoise_common.messages.settings import SceneSettings
from selfnoise_common.recordings.bags import types
from selfnoise_common.recordings.bags.bag import Bag
from selfnoise_common.recordings.recording import join_motors
from selfnoise_common.samples import MotorSamples, Sound

_MOTOR_DELAY = 1.0  # s by which motor data may have reached the bag after the sound that it belongs to
_JUMP_BACK = 0.5  # s
_BLOCK = 1024  # motor messages
_log = logging.getLogger(__name__)

Moment = tuple[int, float]  # how often the bag's time has jumped back, and that time in s


def scene_blocks(bag: Bag, settings: SceneSettings) -> Iterator[Sound | MotorSamples]:
    topic = bag.choose(settings.topic, types.AUDIO, "audio", _microphones(bag))
    findings: dict[str, Finding] = {}
    # Each topic has a pass of its own, since a converted bag may hold one topic after the other.
    passes = [_motors(bag, name, findings) for name in _motor_topics(bag, settings.motor_topic)]
    motors = heapq.merge(*passes, key=itemgetter(0))
    waiting, seconds, rate = next(motors, None), 0.0, 0
    for (lap, arrival), sound in _sounds(bag, topic, settings, findings):
        if rate not in (0, sound.rate):
            raise RecordingError(f"{bag.path}: {topic} changes from {rate} to {sound.rate} Hz after {seconds:.1f} s")
        rate, duration = sound.rate, len(sound.samples) / sound.rate
        due: list[MotorSamples] = []
        while waiting and (waiting[0] <= (lap, arrival) or _is_late_for(sound, (lap, arrival), *waiting)):
            due.append(waiting[1])
            waiting = next(motors, None)
            if len(due) == _BLOCK:
                yield join_motors(due)
                due = []
        if due:
            yield join_motors(due)
        yield sound
        seconds += duration
    bag.finish(topic, f"{seconds:.1f} s" if seconds else "")
    for finding in findings.values():
        _log.warning("%s: %s", bag.path, finding.message)


def _is_late_for(sound: Sound, heard: Moment, arrived: Moment, motors: MotorSamples) -> bool:
    during = sound.time - _MOTOR_DELAY <= motors.times[0] <= sound.time + len(sound.samples) / sound.rate
    return bool(during) and arrived <= (heard[0], heard[1] + _MOTOR_DELAY)


def _microphones(bag: Bag) -> list[str]:
    """The audio topics, less selfnoise's own output and the unstamped twin that audio_capture publishes."""
    names = [name for name in bag.of_type(types.AUDIO) if f"{name}_stamped" not in bag.topics]
    return [name for name in names if "_denoised" not in name] or names


def _motor_topics(bag: Bag, given: str) -> list[str]:
    candidates = bag.of_type(types.MOTORS)
    if given == "none" or not (given or candidates):
        return []
    return list(dict.fromkeys(bag.choose(name.strip(), types.MOTORS, "motor", candidates) for name in given.split(",")))


def _info_topic(bag: Bag, topic: str) -> str | None:
    infos = bag.of_type({types.AUDIO_INFO})
    names = [topic.removesuffix("_stamped") + "_info"]
    if "_denoised" not in topic:
        names.append(topic[: topic.rfind("/") + 1] + "audio_info")
    if len(infos) == 1 and len({name.removesuffix("_stamped") for name in bag.of_type(types.AUDIO)}) == 1:
        names += infos
    return next((name for name in names if name in infos), None)


def _timed(bag: Bag, topic: str) -> Iterator[tuple[Moment, Message]]:
    lap, last = 0, 0.0
    for nanoseconds, message in bag.messages(topic):
        arrival = nanoseconds / 1e9
        lap, last = lap + (arrival < last - _JUMP_BACK), arrival
        yield (lap, arrival), message


def _sounds(
    bag: Bag, topic: str, settings: SceneSettings, findings: dict[str, Finding]
) -> Iterator[tuple[Moment, Sound]]:
    decoder = AudioDecoder(settings)
    infos = _timed(bag, name) if (name := _info_topic(bag, topic)) else iter(())
    if info := next(infos, None):
        decoder.describe(info[1])  # however late it came, it describes what came before
    else:
        decoder.preview((message, arrival) for (_, arrival), message in _timed(bag, topic))
    moments: deque[Moment] = deque()  # of the messages that the decoder may still hold
    moment = (0, 0.0)
    for moment, message in _timed(bag, topic):
        while info and info[0] <= moment:
            decoder.describe(info[1])
            info = next(infos, None)
        moments.append(moment)
        if sounds := decoder.feed(message, moment[1]):
            yield from zip(list(moments)[-len(sounds) :], sounds, strict=True)
            moments.clear()
            findings.update((finding.code, finding) for finding in decoder.findings())
    yield from ((moment, sound) for sound in decoder.flush())
    findings.update((finding.code, finding) for finding in decoder.findings())


def _motors(bag: Bag, topic: str, findings: dict[str, Finding]) -> Iterator[tuple[Moment, MotorSamples]]:
    decoder = MotorDecoder()
    names: set[str] = set()
    for moment, message in _timed(bag, topic):
        motors = decoder.feed(message, moment[1])
        findings.update((finding.code, finding) for finding in decoder.findings())
        if motors:
            names.update(motors.names)
            check_motor_count(len(names), f"{topic} in {bag.path}")
            yield moment, motors
