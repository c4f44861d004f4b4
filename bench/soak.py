"""An hour of simulated data through each running node, as fast as it answers, with a fault in every other minute.

    scripts/env python bench/soak.py [gyro] [audio]

It fails on a crash, a missing or non-finite output, memory that moves by more than 5% after the first tenth, or a last
minute that comes out worse than the first.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from audio_common_msgs.msg import AudioDataStamped, AudioInfo
from sensor_msgs.msg import Imu, JointState
from speed_inputs import audio_model, talking_robot
from watching import match, megabytes, subscribe

from dedrl_denoiser_node.simulation import simulate
from selfnoise_cli.player.events import Event, imu_events, scene_events
from selfnoise_cli.player.listening import listening
from selfnoise_cli.player.processes import command_line, running
from selfnoise_common.messages.headers import stamp_ns
from selfnoise_common.ros.feed import waiting
from selfnoise_common.ros.stamps import to_stamp
from selfnoise_common.samples import ImuSamples

MINUTES = 60
MINUTE, EPOCH = 60 * 10**9, 10**18  # ns
DRIFT = 200e-6  # of the sound card's clock
JOINTS = 6
random = np.random.default_rng(0)


def spoil_imu(event: Event, fault: str) -> bool:
    """Change a message in place, and say whether it is still sent."""
    message, chance = event.message, random.random()
    turn, push = message.angular_velocity, message.linear_acceleration
    if fault == "zero stamps":
        message.header.stamp = to_stamp(0)
    elif fault == "repeated stamps":
        message.header.stamp = to_stamp(event.time // 20_000_000 * 20_000_000)
    elif fault == "jitter and disorder":
        message.header.stamp = to_stamp(event.time + round(random.normal(0, 4e6)))
    elif fault == "NaN and infinity" and chance < 0.3:
        turn.x, push.z = (np.nan, push.z) if chance < 0.1 else (turn.x, np.inf) if chance < 0.2 else (-np.inf, np.nan)
    elif fault == "zero acceleration":
        push.x = push.y = push.z = 0.0
    elif fault == "saturation":
        turn.y = 34.9
    elif fault == "covariances of -1":
        message.angular_velocity_covariance[0] = message.linear_acceleration_covariance[0] = -1
    return not (fault == "lost samples" and chance < 0.5)


def spoil_scene(event: Event, fault: str) -> bool:
    message, chance = event.message, random.random()
    if event.topic == "audio":
        samples = np.frombuffer(message.audio.data, np.float32)
        if fault == "NaN and infinity" and chance < 0.2:
            samples[::7], samples[1::50] = np.nan, np.inf
        elif fault in ("clipping", "silence"):
            samples[:] = np.clip(samples * (100 if fault == "clipping" else 0), -1, 1)
        elif fault == "jitter":
            message.header.stamp = to_stamp(stamp_ns(message) + round(random.exponential(2e7)))
        return not (fault == "lost chunks" and chance < 0.2)
    if event.topic != "joint_states":
        return True
    if fault == "joints reordered and split":
        order = random.permutation(JOINTS)[: JOINTS // 2].tolist()
        message.name, message.position = [message.name[i] for i in order], [message.position[i] for i in order]
    elif fault == "joints NaN or empty":
        message.position = [] if chance < 0.3 else [np.nan if chance < 0.6 else x for x in message.position]
    elif fault == "joints wrapping":
        message.position = [(x + 2 * np.pi) % (2 * np.pi) - np.pi for x in message.position]
    elif fault in ("motors late", "motors on another clock"):
        message.header.stamp = to_stamp(event.time - (4 * 10**8 if fault == "motors late" else 10**15))
    return fault != "motors stopped"


JUMPS = {"time jumps back": -10 * MINUTE, "time jumps ahead": 30 * MINUTE}
IMU_FAULTS = [*JUMPS, "lost samples", "zero stamps", "repeated stamps", "jitter and disorder", "NaN and infinity"]
IMU_FAULTS += ["zero acceleration", "saturation", "covariances of -1"]
SCENE_FAULTS = [*JUMPS, "lost chunks", "jitter", "NaN and infinity", "clipping", "silence", "motors stopped"]
SCENE_FAULTS += ["motors late", "motors on another clock", "joints reordered and split", "joints NaN or empty"]
SCENE_FAULTS += ["joints wrapping"]


def hour(
    minute: Callable[[int], Iterator[Event]], faults: list[str], spoil: Callable[[Event, str], bool], length: int
) -> Iterator[list[Event]]:
    """Each minute's events. A fault lasts from its 10th second to its 30th."""
    start = EPOCH
    for number in range(MINUTES):
        fault = faults[number // 2 % len(faults)] if number % 2 and number < MINUTES - 1 else ""
        start += JUMPS.get(fault, 0)
        yield [event for event in minute(start) if not 10e9 < event.time - start < 30e9 or spoil(event, fault)]
        start += length


def soak(
    executable: str, model: str, minutes: Iterator[list[Event]], kinds: dict[str, Any], read: Callable[[Any], Any]
) -> list[Any]:
    """`kinds` ends with the main input and then the output. Returns each minute's output, as `read` gives it."""
    *inputs, output_topic = kinds
    with listening() as listener:
        line = command_line(executable, listener.namespace, {"model": model})
        publishers = {topic: listener.node.create_publisher(kinds[topic], topic, 4000) for topic in inputs}
        output = subscribe(listener.node, kinds[output_topic], output_topic)
        with running(line, subprocess.DEVNULL) as process:
            match(publishers.values(), [output])
            results, memory, sent, answered = [], [], 0, 0

            def catch_up(lead: int) -> None:
                nonlocal answered
                deadline = time.monotonic() + 20
                while sent - answered > lead:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit(f"{executable} stopped answering in minute {len(results)}")
                    time.sleep(0.002)
                    for message, _ in waiting(output):
                        results[-1].append(read(message))
                        answered += len(results[-1][-1])

            for events in minutes:
                results.append([])
                for event in events:
                    publishers[event.topic].publish(event.message)
                    if event.topic == inputs[-1]:
                        size = len(read(event.message))
                        sent += size
                        catch_up(100 * size)
                memory.append(megabytes(process.pid))
            catch_up(0)
    outputs = [np.concatenate(pieces) for pieces in results]
    settled = memory[MINUTES // 10 :]
    print(
        f"{executable}: {sent} samples in and {answered} out; memory from {min(settled):.1f} to {max(settled):.1f} MB"
    )
    if sent != answered or max(settled) > 1.05 * min(settled) or not all(np.isfinite(x).all() for x in outputs):
        raise SystemExit(f"{executable} failed: see the figures above, or else its output was not finite")
    return outputs


def soak_gyro() -> None:
    simulation = simulate("handheld", 60 * MINUTES, 200, seed=3)
    imu, true = simulation.imu, simulation.truth.attitudes
    rows_by_minute = iter(np.array_split(np.arange(len(true)), MINUTES))

    def read(message: Imu) -> Any:
        q, w = message.orientation, message.angular_velocity
        return [[q.w, q.x, q.y, q.z, w.x, w.y, w.z, message.orientation_covariance.sum()]]

    def minute(start: int) -> Iterator[Event]:
        rows = next(rows_by_minute)
        stamps = imu.stamps[rows] - imu.stamps[rows[0]] + start
        return imu_events([ImuSamples(stamps, imu.rates[rows], imu.accelerations[rows])])

    def tilt_error(rows: Any, truth: Any) -> float:
        """RMS in degrees, over the last 30 s."""
        ups = [
            np.stack([x * z - w * y, y * z + w * x, 0.5 - x * x - y * y]) * 2
            for w, x, y, z in (rows[-6000:, :4].T, truth[-6000:].T)
        ]
        return float(np.degrees(np.sqrt(np.mean(np.sum((ups[0] - ups[1]) ** 2, axis=0)))))

    outputs = soak(
        "dedrl_denoiser_node",
        "",
        hour(minute, IMU_FAULTS, spoil_imu, MINUTE),
        {"imu/data": Imu, "imu/data_denoised": Imu},
        read,
    )
    rows = np.concatenate(outputs)
    first, last = tilt_error(rows[:12_000], true[:12_000]), tilt_error(rows, true)
    print(f"tilt error: {first:.2f}° in the first minute, and {last:.2f}° in the last")
    if last > first + 1:
        raise SystemExit("the attitude did not recover")


def soak_audio() -> None:
    scene = talking_robot(60, 16000, JOINTS)

    def minute(start: int) -> Iterator[Event]:
        for event in scene_events([scene.motors, scene.sound], start):
            if event.topic != "audio_info":
                event.message.header.stamp = to_stamp(start + round((stamp_ns(event.message) - start) * (1 + DRIFT)))
            yield event

    def read(message: AudioDataStamped) -> Any:
        return np.frombuffer(message.audio.data, np.float32)

    kinds = {"audio_info": AudioInfo, "joint_states": JointState, "audio": AudioDataStamped}
    with tempfile.TemporaryDirectory() as folder:
        audio_model(JOINTS).save(model := Path(folder, "model.safetensors"))
        minutes = hour(minute, SCENE_FAULTS, spoil_scene, round(MINUTE * (1 + DRIFT)))
        samples = np.concatenate(
            soak("egonoise_node", str(model), minutes, kinds | {"audio_denoised": AudioDataStamped}, read)
        )
    count = len(scene.sound.samples)
    first, last = samples[count // 2 : count], samples[-count // 2 :]
    likeness = 10 * np.log10(np.sum(first**2) / np.sum((first - last) ** 2))
    print(f"the same sound in the last minute and in the first: the outputs agree to {likeness:.1f} dB")
    if likeness < 15:
        raise SystemExit("the suppression did not recover")


if __name__ == "__main__":
    for half in sys.argv[1:] or ("gyro", "audio"):
        {"gyro": soak_gyro, "audio": soak_audio}[half]()
