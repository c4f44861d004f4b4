"""Learning the speech dictionary D_S beforehand, where the paper fits it to each mixture.

python -m egonoise_node.training.speech_dictionary SPEECH_FOLDER egonoise_node/models/speech_dictionary.safetensors
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from egonoise_node import nmf, stft
from egonoise_node.noise_model.factorisation import SPEECH_KIND
from selfnoise_common.arrays import Floats
from selfnoise_common.model_file import ModelFile

ATOMS = 48
_FRAMES = 12000
_ITERATIONS = 80
_FLOOR = 3e-3  # of a frame's mean power: detail further down is always under the robot's noise


def learn_speech_dictionary(files: Sequence[Path]) -> Floats:
    """(ATOMS, BINS), from the louder half of the frames of each file."""
    generator, frames = np.random.default_rng(0), []
    for path in files:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        power = stft.power(stft.analyse(soxr.resample(samples[:, 0], rate, stft.RATE)))
        level = power.mean(axis=1)
        loud = (power / (level[:, None] + 1e-20))[level > np.median(level)]
        frames.append(generator.permutation(loud)[: -(-_FRAMES // len(files))])
    power = np.concatenate(frames)
    return nmf.learn_dictionary(power + _FLOOR, ATOMS, _ITERATIONS, explained=np.full_like(power, _FLOOR))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn the speech dictionary from a folder of clean speech.")
    parser.add_argument("speech", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    files = sorted(path for path in arguments.speech.rglob("*") if path.suffix.lower() in (".flac", ".wav"))
    if not files:
        parser.error(f"{arguments.speech} holds no .flac or .wav file")
    description = {"files": len(files), "rate": stft.RATE, "frame": stft.FRAME}
    ModelFile(SPEECH_KIND, description, {"atoms": learn_speech_dictionary(files)}).save(arguments.out)


if __name__ == "__main__":
    main()
