"""Each node in real time, beside a bare relay that gets the same messages."""

import subprocess
import sys
import time
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from audio_common_msgs.msg import AudioDataStamped
from geometry_msgs.msg import PoseStamped
from naoqi_bridge_msgs.msg import AudioBuffer
from sensor_msgs.msg import Imu
from speed_inputs import audio_model, talking_robot
from watching import cpu_seconds, match, megabytes, subscribe

from dedrl_denoiser_node.simulation import simulate
from egonoise_node import stft
from selfnoise_cli.player.events import Event, imu_events, motor_events
from selfnoise_cli.player.listening import listening
from selfnoise_cli.player.processes import command_line, running
from selfnoise_common.ros.feed import waiting
from selfnoise_common.ros.stamps import to_stamp

_EPOCH = 10**18  # ns
_STARTS = 20
_TURN = 0.7  # s, so that the audio node never takes its stream for stopped
_OUTPUTS = {
    "gyro": {"imu/data_denoised": Imu, "imu/attitude": PoseStamped},
    "audio": {"audio_denoised": AudioDataStamped},
}
_EXECUTABLES = {"gyro": "dedrl_denoiser_node", "audio": "egonoise_node"}


@dataclass(frozen=True)
class Cost:
    cpu: float  # s
    idle_share: float  # of a core, with no input
    outputs: int
    latencies: Any  # ms, where each input gave one output
    memory: float  # MB at the peak


def _line(half: str, namespace: str, model: str | None) -> list[str]:
    """With no model, the relay."""
    if model is None:
        return [
            sys.executable,
            str(Path(__file__).with_name("relay.py")),
            half,
            "--ros-args",
            "-r",
            f"__ns:={namespace}",
        ]
    return command_line(_EXECUTABLES[half], namespace, {"model": model})


def _connect(node: Any, half: str, events: Sequence[Event]) -> tuple[dict[str, Any], list[Any]]:
    kinds = {event.topic: type(event.message) for event in events}
    publishers = {topic: node.create_publisher(kind, topic, 4000) for topic, kind in kinds.items()}
    return publishers, [subscribe(node, kind, topic) for topic, kind in _OUTPUTS[half].items()]


class _Subject:
    """A running node or relay, and what it has cost so far."""

    def __init__(self, stack: ExitStack, half: str, events: Sequence[Event], model: str | None) -> None:
        listener = stack.enter_context(listening())
        self._pid = stack.enter_context(running(_line(half, listener.namespace, model), subprocess.DEVNULL)).pid
        self._publishers, self._outputs = _connect(listener.node, half, events)
        match(self._publishers.values(), self._outputs)
        self._cpu = 0.0
        self._sent: list[int] = []
        self._arrivals: list[int] = []

    def play(self, events: Sequence[Event]) -> None:
        before, start = cpu_seconds(self._pid), time.monotonic() - events[0].time / 1e9
        for number, event in enumerate(events):
            if number % 50 == 0:
                self._collect()
            time.sleep(max(start + event.time / 1e9 - time.monotonic(), 0))
            self._sent.append(time.time_ns())
            self._publishers[event.topic].publish(event.message)
        time.sleep(0.1)  # for the sound that the node still holds
        self._cpu += cpu_seconds(self._pid) - before

    def _collect(self) -> None:
        for output in self._outputs:
            times = [info["received_timestamp"] for _, info in waiting(output, raw=True)]
            self._arrivals.extend(times if output is self._outputs[0] else ())

    def cost(self) -> Cost:
        before = cpu_seconds(self._pid)
        time.sleep(2)
        idle = (cpu_seconds(self._pid) - before) / 2
        self._collect()
        sent, arrivals = self._sent, self._arrivals
        latencies = (np.array(arrivals) - sent) / 1e6 if len(arrivals) == len(sent) else np.array([np.nan])
        return Cost(self._cpu, idle, len(arrivals), latencies, megabytes(self._pid, "VmHWM"))


def measure(half: str, events: Sequence[Event], model: str, turn: float) -> list[Cost]:
    """The relay's cost and the node's. They take turns of so many seconds, since a machine's speed drifts."""
    with ExitStack() as stack:
        subjects = [_Subject(stack, half, events, each) for each in (None, model)]
        for _, group in groupby(events, lambda event: (event.time - events[0].time) / 1e9 // turn):
            part = list(group)
            for subject in subjects:
                subject.play(part)
        return [subject.cost() for subject in subjects]


def time_to_first_output(half: str, events: Sequence[Event], model: str | None, age: float) -> float:
    """From starting the process, with its input coming from a publisher that is `age` seconds old."""
    with listening() as listener:
        publishers, outputs = _connect(listener.node, half, events)
        time.sleep(age)
        started = time.monotonic()
        with running(_line(half, listener.namespace, model), subprocess.DEVNULL):
            for event in events:
                time.sleep(max(started + (event.time - events[0].time) / 1e9 - time.monotonic(), 0))
                publishers[event.topic].publish(event.message)
                if any(waiting(outputs[0], raw=True)):
                    return time.monotonic() - started
    return np.nan


def imu_stream(seconds: int, rate: int) -> list[Event]:
    return list(imu_events([simulate("handheld", seconds, rate, seed=7).imu]))


def nao_stream(seconds: int, rate: int, channels: int, joints: int, chunk: int) -> list[Event]:
    scene = talking_robot(seconds, rate, joints)
    events = list(motor_events(scene.motors, _EPOCH))
    levels = np.repeat((scene.sound.samples * 32767).clip(-32767, 32767).astype(np.int16), channels)
    for first in range(0, seconds * rate - chunk + 1, chunk):
        message = AudioBuffer(frequency=rate, channel_map=[3, 5, 0, 2][:channels])
        message.data = array("h", levels[first * channels : (first + chunk) * channels].tobytes())
        end = _EPOCH + (first + chunk) * 10**9 // rate
        message.header.stamp = to_stamp(end)
        events.append(Event(end, "audio", message))
    return sorted(events, key=lambda event: event.time)


def gyro_rows() -> list[list[str]]:
    rows = []
    for seconds, rate in ((6, 137), (60, 1000)):
        events = imu_stream(seconds, rate)
        relay, node = measure("gyro", events, "euroc", seconds)
        costs = [f"{cost.cpu / len(events) * 1e6:.0f} µs" for cost in (node, relay)]
        late = [f"{np.quantile(cost.latencies, 0.99):.2f} ms" for cost in (node, relay)]
        lost = str(len(events) - node.outputs)
        rows.append([f"{rate} Hz, {seconds} s", *costs, f"{node.cpu / relay.cpu:.2f}×", *late, lost, *_footprint(node)])
    return rows


def audio_rows(folder: Path, gtcrn: float) -> list[list[str]]:
    """`gtcrn` is its CPU time for a second of sound."""
    rows = []
    shapes = [(6, 22050, 1, 3, 441), *((60, 48000, 4, 25, chunk) for chunk in (500, 1024, 2000, 4096))]
    for seconds, rate, channels, joints, chunk in shapes:
        model = folder / f"{joints}.safetensors"
        audio_model(joints).save(model)
        events = nao_stream(seconds, rate, channels, joints, chunk)
        relay, node = measure("audio", events, str(model), _TURN)
        if node.outputs < 0.99 * min(relay.outputs, seconds * stft.RATE / stft.HOP):
            raise SystemExit(f"the audio node sent only {node.outputs} messages")
        shares = [f"{cost.cpu / seconds:.1%}" for cost in (node, relay)]
        name = f"{rate} Hz × {channels}, chunks of {chunk}, {joints} joints, {seconds} s"
        rows.append([name, *shares, f"{(node.cpu - relay.cpu) / seconds / gtcrn:.2f}×", *_footprint(node)])
    return rows


def start_rows(folder: Path) -> list[list[str]]:
    audio_model(25).save(model := folder / "25.safetensors")
    cases = (("gyro", imu_stream(10, 200), "euroc"), ("audio", nao_stream(10, 48000, 4, 25, 4096), str(model)))
    for half, events, model in cases:
        measure(half, events[:10], model, 1)  # compiles the kernels, if need be
    return [[half, *_starts(half, events, model), *_starts(half, events, None)] for half, events, model in cases]


def _starts(half: str, events: Sequence[Event], model: str | None) -> list[str]:
    """Fast DDS often misses a running peer until its next announcement, 3 s on, whichever node it is that starts."""
    ages = np.linspace(1, 4, _STARTS, endpoint=False)
    times = np.array([time_to_first_output(half, events, model, age) for age in ages])
    return [f"{np.median(times):.2f} s", f"{times.max():.2f} s", f"{(times > 3).sum()} of {_STARTS}"]


def _footprint(cost: Cost) -> list[str]:
    return [f"{cost.memory:.0f} MB", f"{cost.idle_share:.1%}"]
