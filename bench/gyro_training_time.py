"""The time to train on EuRoC, against 1,800 steps of Brossard's network, of which a few are timed and scaled up.

python bench/gyro_training_time.py
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice

import torch
from audio_tables import print_table
from gyro_baselines import Baseline
from gyro_data import training_paths, training_runs

PUBLISHED_STEPS = 1800
PUBLISHED_SAMPLES = 16_000
TIMED_STEPS = 8


def brossard_seconds() -> float:
    steps = Baseline("DIM", training_runs("euroc")).training_steps(PUBLISHED_STEPS, PUBLISHED_SAMPLES)
    next(steps)  # the first one also sets up the convolutions
    start = time.perf_counter()
    list(islice(steps, TIMED_STEPS))
    return (time.perf_counter() - start) / TIMED_STEPS * PUBLISHED_STEPS


def command_seconds(method: str) -> float:
    """The whole command, from starting Python to the written model."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["gyro", "train", *map(str, training_paths("euroc")), "--out", f"{folder}/model", "--method", method]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "selfnoise_cli", *words], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def rows() -> Iterator[list[str]]:
    peer = brossard_seconds()
    scaled = f"{TIMED_STEPS} steps scaled to {PUBLISHED_STEPS:,}, threads: {torch.get_num_threads()}"
    yield [f"Brossard's network ({scaled})", f"{peer:.0f}", "1"]
    for method in ("supervised", "dedrlssl"):
        seconds = command_seconds(method)
        yield [f"`selfnoise gyro train --method {method}`", f"{seconds:.1f}", f"{peer / seconds:.0f}"]


if __name__ == "__main__":
    print_table("Time to train on EuRoC", ["", "Seconds", "Times faster"], rows())
