"""Time every feature through its class, its command and its node, beside the peers. Run it on an idle machine.

scripts/env python bench/speed.py [classes] [commands] [starts] [nodes]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from attitude_peers import riann_network
from audio_peers import StreamingGtcrn
from audio_tables import print_table
from speed_inputs import audio_model, talking_robot
from vqf import VQF

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.simulation import simulate
from egonoise_node.suppressor import Suppressor
from selfnoise_cli.demo.robot import write_imu, write_scene
from selfnoise_common.recordings.recording import select_rows
from selfnoise_common.samples import ImuSamples, Scene

# The peak memory of a child counts that of the process it was forked from, so a small one stands between.
_LAUNCHER = """import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))"""


def cpu_time(prepare: Callable[[], Callable[[], object]], repeats: int = 3) -> float:
    """The median CPU time of a job, less that of preparing it."""
    times = []
    for _ in range(repeats):
        job, start = prepare(), time.process_time()
        job()
        times.append(time.process_time() - start)
    return float(np.median(times))


def gyro_class_row(seconds: int, rate: int) -> list[str]:
    imu, model = simulate("handheld", seconds, rate, seed=5).imu, load_model("tumvi")
    rows = list(zip(imu.stamps.tolist(), imu.rates, imu.accelerations, strict=True))

    def our_steps() -> Callable[[], object]:
        step = GyroDenoiser(model).step
        return lambda: all(step(*row) for row in rows)

    def riann_steps() -> Callable[[], object]:
        network = riann_network()
        network.set_sampling_rate(rate)
        return lambda: [network.predict_step(push, turn) for _, turn, push in rows[:3000]]

    def vqf_batch(imu: ImuSamples) -> Callable[[], object]:
        return partial(VQF(1 / rate).updateBatch, *map(np.ascontiguousarray, (imu.rates, imu.accelerations)))

    step, riann = cpu_time(our_steps) / len(rows), cpu_time(riann_steps) / len(rows[:3000])
    batch = cpu_time(lambda: partial(GyroDenoiser(model).process, imu), 7) / len(rows)
    vqf = cpu_time(partial(vqf_batch, imu), 7) / len(rows)
    cells = [f"{value * 1e6:.3g} µs" for value in (step, riann, batch, vqf)]
    return [f"{rate} Hz, {seconds} s", *cells[:2], f"{riann / step:.0f}× faster", *cells[2:], f"{batch / vqf:.1f}×"]


@cache
def gtcrn_cost(live: bool = False) -> float:
    """CPU seconds for a second of sound, hop by hop. `live` sleeps for a hop after each, as a node would."""
    hops = talking_robot(8, 16000, 3).sound.samples.reshape(-1, StreamingGtcrn.HOP)

    def prepare() -> Callable[[], object]:
        peer = StreamingGtcrn()

        def job() -> None:
            for hop in hops:
                peer.process(hop)
                if live:
                    time.sleep(len(hop) / 16000)

        return job

    return cpu_time(prepare, 3 if live else 5) / 8


def audio_class_row(seconds: int, rate: int, joints: int, chunk: int) -> list[str]:
    scene = talking_robot(seconds, rate, joints)
    firsts = range(0, seconds * rate, chunk)
    edges = np.searchsorted(scene.motors.times, np.array([*firsts, seconds * rate]) / rate, "right")
    edges[0] = 0
    calls = [
        (select_rows(scene.motors, slice(low, high)), scene.sound.samples[first : first + chunk], first / rate)
        for first, low, high in zip(firsts, edges, edges[1:], strict=False)
    ]

    def prepare() -> Callable[[], object]:
        suppressor = Suppressor(rate, audio_model(joints))

        def job() -> None:
            for motors, samples, when in calls:
                if len(motors.times):
                    suppressor.add_motors(motors)
                suppressor.process(samples, when)

        return job

    cost = cpu_time(prepare) / seconds
    return [f"{rate} Hz, chunks of {chunk}, {joints} joints, {seconds} s", f"{cost:.2%}", f"{cost / gtcrn_cost():.2f}×"]


def classes(_: Path) -> None:
    header = ["Input", "Step", "`riann`'s step", "", "Batch, per sample", "VQF's batch", ""]
    shapes = [(30, 137), (300, 137), (30, 200), (300, 200), (30, 1000), (300, 1000)]
    print_table("GyroDenoiser, with a model", header, (gyro_class_row(*shape) for shape in shapes))
    shapes = [(6, 16000, 6, 256), (60, 16000, 6, 256), (6, 22050, 3, 100), (60, 44100, 12, 441), (60, 48000, 25, 4096)]
    title = f"Suppressor, calibrated. Streaming GTCRN takes {gtcrn_cost():.2%} of a core"
    print_table(title, ["Input", "Share of a core", "Against GTCRN"], (audio_class_row(*shape) for shape in shapes))


def command_cells(*arguments: object) -> list[str]:
    line = [sys.executable, "-S", "-c", _LAUNCHER, "selfnoise", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    seconds, memory = map(float, result.stdout.split())
    return [f"{seconds:.2f} s", f"{memory:.0f} MB"]


def command_rows(folder: Path) -> Iterator[list[str]]:
    def recorded(seconds: int) -> Path:
        path = folder / str(seconds)
        if not path.exists():
            write_imu(path, simulate("handheld", seconds, 200, seed=6))
            write_scene(path, talking_robot(seconds, 16000, 6))
        return path

    def pair(name: str, lengths: tuple[int, int], *options: object) -> list[str]:
        cells = [cell for seconds in lengths for cell in command_cells(*name.split()[:2], recorded(seconds), *options)]
        return [f"`{name}`", f"{lengths[0]} s, {lengths[1]} s", *cells]

    gyro, audio, speech = folder / "gyro.safetensors", folder / "audio.safetensors", folder / "speech"
    write_scene(speech, Scene(talking_robot(12, 16000, 3).sound, None))
    yield ["`--help`", "", *command_cells("--help"), "", ""]
    yield pair("gyro train", (36, 360), "--out", gyro)
    yield pair("gyro evaluate", (36, 360), "--model", gyro)
    yield pair("gyro denoise", (360, 3600), "--model", gyro, "--out", folder / "out.csv")
    yield pair("audio train --method paper", (6, 60), "--method", "paper", "--out", audio)
    yield pair("audio denoise --method paper", (6, 60), "--model", audio, "--out", folder / "out.wav")
    yield pair("audio train", (6, 60), "--out", audio)
    yield pair("audio evaluate", (6, 60), "--model", audio, "--speech", speech, "--out", folder / "evaluation")
    yield pair("audio denoise", (360, 3600), "--model", audio, "--out", folder / "out.wav")


def commands(folder: Path) -> None:
    print_table("Commands", ["Command", "Inputs", "Short", "", "Long", ""], command_rows(folder))


def starts(folder: Path) -> None:
    import speed_nodes

    header = ["Node", "Median", "Slowest", "Over 3 s", "Relay's median", "Slowest", "Over 3 s"]
    print_table("Start to first output", header, speed_nodes.start_rows(folder))


def nodes(folder: Path) -> None:
    import speed_nodes

    footprint = ["Memory", "Idle CPU"]
    header = ["Input", "CPU per message", "Relay's", "", "p99 latency", "Relay's", "Lost", *footprint]
    print_table("Gyro node", header, speed_nodes.gyro_rows())
    header = ["Input", "Share of a core", "Relay's", "Difference, against GTCRN", *footprint]
    title = f"Audio node. GTCRN takes {gtcrn_cost():.2%} of a core, and {gtcrn_cost(live=True):.2%} at a live pace"
    print_table(title, header, speed_nodes.audio_rows(folder, gtcrn_cost()))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (classes, commands, starts, nodes)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or sections:
            sections[name](Path(scratch))
