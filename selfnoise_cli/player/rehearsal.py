"""A recording played through the running nodes, and what they made of it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import Any

import numpy as np
from selfnoise.msg import EgonoiseState, GyroState
from sensor_msgs.msg import Imu

from selfnoise_cli.player.events import audio_class
from selfnoise_cli.player.listening import Listener, listening
from selfnoise_cli.player.processes import command_line, running
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.limits import MAX_QUEUE
from selfnoise_common.messages import pcm
from selfnoise_common.recordings import Recording
from selfnoise_common.settings import Value

Parameters = Mapping[str, Value]

_QUIET = 3.0  # s without output, which is longer than the audio node holds the last of its sound
_START, _LONGEST = 300, 86_400  # s


@dataclass(frozen=True)
class Heard:
    attitudes: Floats  # (N, 4) w, x, y, z
    sound: Floats


def rehearse(
    recording: Recording, gyro_parameters: Parameters, audio_parameters: Parameters, options: Sequence[str]
) -> Heard:
    """Start a node for each sense that the recording holds, and play it to them with `options`."""
    with listening() as listener, ExitStack() as stack:
        nodes: list[Popen[bytes]] = []
        states: list[list[Any]] = []

        def start(executable: str, state_type: Any, parameters: Parameters) -> None:
            line = command_line(executable, listener.namespace, {**parameters, "queue_size": MAX_QUEUE})
            states.append(listener.collect(state_type, f"{executable}/state"))
            nodes.append(stack.enter_context(running([*line, "--log-level", "error"])))

        imu = listener.collect(Imu, "imu/data_denoised")
        audio: list[Any] = []
        infos: list[Any] = []
        if "imu" in recording.contents:
            start("dedrl_denoiser_node", GyroState, gyro_parameters)
        if "sound" in recording.contents:
            audio = listener.collect(audio_class("AudioDataStamped"), "audio_denoised")
            infos = listener.collect(audio_class("AudioInfo"), "audio_denoised_info")
            start("egonoise_node", EgonoiseState, audio_parameters)
        listener.wait(lambda: _alive(nodes) and all(states), "the nodes to start", _START)

        arguments: list[str | Path] = ["play", recording.path.resolve(), *options]
        line = command_line("selfnoise", listener.namespace, arguments=[*arguments, f"--subscribers={len(nodes)}"])
        player = stack.enter_context(running(line))
        listener.wait(lambda: _alive(nodes) and player.poll() is not None, "the recording to end", _LONGEST)
        if player.returncode:
            raise SelfnoiseError(f"{recording.path} could not be played")
        _wait_for_quiet(listener, imu, audio)

    data = b"".join(bytes(message.audio.data) for message in audio)
    return Heard(
        np.array([[getattr(message.orientation, axis) for axis in "wxyz"] for message in imu]),
        pcm.decode(data, infos[-1].sample_format) if infos else np.zeros(0),
    )


def _alive(nodes: list[Popen[bytes]]) -> bool:
    if any(node.poll() is not None for node in nodes):
        raise SelfnoiseError("a node stopped")
    return True


def _wait_for_quiet(listener: Listener, *outputs: list[Any]) -> None:
    count = -1
    while count < (count := sum(map(len, outputs))):
        listener.pause(_QUIET)
