"""Gradient steps on a stream of examples, shared by the network's first training and by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator

from egonoise_node import features, stft
from egonoise_node.network import UNITS
from egonoise_node.training.examples import Example
from egonoise_node.training.losses import loss
from egonoise_node.training.soap import Soap
from egonoise_node.training.torch_network import Network, apply_filter, synthesise
from selfnoise_common.arrays import Floats

SPAN = 40  # frames that a gradient reaches back
BATCH = 28
_OPEN_EXAMPLES = 4 * BATCH
_WARM_UP_STEPS = 40


def learning_rate(peak: float, step: int, steps: int) -> float:
    """Level for the first fifth of the steps, then straight down to nothing."""
    return peak * min(1.0, 1.25 * (1 - step / steps))


@dataclass
class _Place:
    """How far an example has been played. The state carries on, so that the network learns to use seconds of past."""

    example: Example
    frame: int = 0
    memory: Floats = field(default_factory=features.new_memory)
    state: torch.Tensor = field(default_factory=lambda: torch.zeros(2, UNITS))


class Trainer:
    """`bfloat16` makes a step much faster on a processor that has instructions for it, and slower on others."""

    def __init__(self, network: Network, draw: Callable[[], Example], rng: Generator, bfloat16: bool = False) -> None:
        torch.set_num_threads(1)  # more gain little on products this small, and results would vary
        torch.set_flush_denormal(True)
        self._network, self._draw, self._rng, self._bfloat16 = network, draw, rng, bfloat16
        self._steps = 0
        self._optimiser = Soap(network.parameters())
        self._places = [_Place(draw()) for _ in range(_OPEN_EXAMPLES)]
        self._inputs = np.empty((features.FEATURES, SPAN, BATCH, features.CELLS), np.float32)
        self._usual_norm = float("inf")

    def step(self, rate: float) -> float:
        """Learn from the next `SPAN` frames of some of the open examples, and return the loss."""
        chosen = self._rng.choice(_OPEN_EXAMPLES, BATCH, replace=False)
        places = [self._places[index] for index in chosen]
        spectra, speech = [], []
        for column, place in enumerate(places):
            example, start, end = place.example, place.frame, place.frame + SPAN
            spectra.append(example.spectra[start : end + 1])
            speech.append(example.speech[start * stft.HOP : (end - 1) * stft.HOP])
            self._inputs[:, :, column] = features.describe(spectra[-1], example.noises[start:end], place.memory)
        with torch.autocast("cpu", enabled=self._bfloat16):
            outputs, states = self._network(torch.from_numpy(self._inputs), torch.stack([p.state for p in places], 1))
        estimate = synthesise(apply_filter(outputs, torch.from_numpy(np.stack(spectra, 1))))
        tolerances = torch.tensor([place.example.tolerance for place in places], dtype=torch.float32)
        value = loss(estimate, torch.from_numpy(np.stack(speech, dtype=np.float32)), tolerances)
        value.backward()
        norm = float(torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.5 * self._usual_norm))
        self._usual_norm = min(0.95 * self._usual_norm + 0.05 * min(norm, 2 * self._usual_norm), 10 * norm)
        self._steps += 1
        self._optimiser.step(rate * min(self._steps / _WARM_UP_STEPS, 1))
        for index, place, state in zip(chosen, places, states.detach().unbind(1), strict=True):
            place.frame, place.state = place.frame + SPAN, state
            if place.frame + SPAN > len(place.example.noises):
                self._places[index] = _Place(self._draw())
        return value.item()


@torch.no_grad()
def enhance(network: Network, example: Example) -> Floats:
    """The network's estimate of all but the last hop of an example's speech."""
    inputs = torch.from_numpy(features.describe(example.spectra, example.noises, features.new_memory()))
    outputs, _ = network(inputs[:, :, None], torch.zeros(2, 1, UNITS))
    return synthesise(apply_filter(outputs, torch.from_numpy(example.spectra)[:, None]))[0].numpy()
