"""Training the shipped network, on clean speech and simulated robots alone.

    python -m egonoise_node.training.pretraining SPEECH_FOLDER --rooms ROOMS_FOLDER --out network.safetensors

The output is also the checkpoint, which `--resume` takes up.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from egonoise_node import stft
from egonoise_node.evaluation import si_sdr
from egonoise_node.model import AudioModel, load_model
from egonoise_node.simulation import Kind, simulate, simulate_robot
from egonoise_node.training.calibrated_examples import KnownRobot, draw_example
from egonoise_node.training.calibration import calibrate
from egonoise_node.training.examples import Example, SimulatedExamples
from egonoise_node.training.torch_network import Network
from egonoise_node.training.trainer import Trainer, enhance, learning_rate
from egonoise_node.training.voices import Voices, read_sounds
from selfnoise_common.arrays import Floats
from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.files import check_destination

STEPS = 18_000
_PEAK_RATE = 3e-3
_HELD_OUT = 20  # every so many speech files are kept for validation
_VALIDATION_EXAMPLES = 48
_CHECKPOINT_STEPS = 500
_USES_PER_ROBOT = 20


class CalibratedRobots:
    """Examples from simulated robots that were calibrated on one motion, and are heard in another."""

    def __init__(self, voices: Voices, rng: Generator) -> None:
        self._voices, self._rng = voices, rng
        self._robots: list[KnownRobot] = []

    def _new_robot(self) -> KnownRobot:
        rng = self._rng
        kind: Kind = "arm" if rng.random() < 0.55 else "drone"
        seed, knowledge = int(rng.integers(2**31)), rng.choice(["log", "sound", "ratios"], p=[0.57, 0.33, 0.1])
        heard = simulate(kind, 20, seed, take=1)
        if knowledge == "ratios":
            return KnownRobot([heard.scene], None, heard.ratios)
        scene = simulate_robot(kind, rng.uniform(8, 20), seed)
        if knowledge == "sound":
            scene = replace(scene, motors=None)
        return KnownRobot([heard.scene], calibrate([scene], {}).robot)

    def __call__(self) -> Example:
        rng = self._rng
        if rng.random() < max(1 / _USES_PER_ROBOT, 1 - len(self._robots) / 20):
            self._robots.append(self._new_robot())
        return draw_example(self._robots[rng.integers(len(self._robots))], self._voices, rng, rng.random() ** 2 * 2)


def calibrated_share(progress: float) -> float:
    """The real noise model doubles the cost of an example, so it comes in late."""
    return 0.0 if progress < 0.2 else 0.15 if progress < 0.7 else 0.4


def _is_clean(utterance: Floats) -> bool:
    """Speech with an audible hum or hiss of its own would teach the network to keep such noise."""
    powers = stft.power(stft.analyse(utterance)).mean(axis=1)
    return bool(np.quantile(powers, 0.05) < 0.005 * powers.mean())


def pretrain(speech: Path, rooms: Path | None, out: Path, steps: int, resume: bool, bfloat16: bool = False) -> None:
    check_destination(out)
    checkpoint = load_model(out) if resume else AudioModel()
    step = int(checkpoint.provenance.get("steps", 0))
    rng = np.random.default_rng(step)
    torch.manual_seed(0)
    utterances = read_sounds(speech)
    kept = [
        utterance for index, utterance in enumerate(utterances) if index % _HELD_OUT and _is_clean(utterance)
    ] or utterances
    voices = Voices(kept, read_sounds(rooms) if rooms else ())
    held_out = SimulatedExamples(Voices(utterances[::_HELD_OUT]), np.random.default_rng(2**32))
    validation = [example for example in (held_out() for _ in range(_VALIDATION_EXAMPLES)) if example.speech.any()]
    simulated, calibrated = SimulatedExamples(voices, rng), CalibratedRobots(voices, rng)
    network = Network(checkpoint.network)
    trainer = Trainer(
        network, lambda: calibrated() if rng.random() < calibrated_share(step / steps) else simulated(), rng, bfloat16
    )
    losses = []
    while step < steps:
        losses.append(trainer.step(learning_rate(_PEAK_RATE, step, steps)))
        step += 1
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            estimates = [(example.speech, enhance(network, example)) for example in validation]
            score = float(np.mean([si_sdr(truth[: len(estimate)], estimate) for truth, estimate in estimates]))
            provenance = {"noise": "simulated", "speech_files": len(kept), "rooms": len(voices.rooms), "steps": step}
            AudioModel(network=network.weights(), provenance=provenance).save(out)
            print(f"step {step} of {steps}: loss {np.mean(losses):.2f}, validation SI-SDR {score:.2f} dB", flush=True)
            losses.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the suppressor's network from scratch.")
    parser.add_argument("speech", type=Path, help="a folder of clean speech, one speaker to a file")
    parser.add_argument("--rooms", type=Path, help="a folder of room impulse responses, to add to the simulated ones")
    parser.add_argument("--out", type=Path, required=True, help="the model file, rewritten as training goes")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint at --out")
    parser.add_argument("--bfloat16", action="store_true", help="faster, on a processor with AVX-512 BF16 or AMX")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # some simulated logs are meant not to explain their sound
    try:
        pretrain(
            arguments.speech, arguments.rooms, arguments.out, arguments.steps, arguments.resume, arguments.bfloat16
        )
    except SelfnoiseError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
