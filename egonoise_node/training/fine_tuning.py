"""Fine-tuning the shipped network on one robot's noise."""

from collections.abc import Callable

import numpy as np

from egonoise_node.model import shipped_network
from egonoise_node.network import NetworkWeights
from egonoise_node.training.calibrated_examples import KnownRobot, draw_example
from egonoise_node.training.examples import Example, SimulatedExamples
from egonoise_node.training.torch_network import Network
from egonoise_node.training.trainer import Trainer, learning_rate
from egonoise_node.training.voices import Voices

_PEAK_RATE = 1e-3
_OWN_SHARE = 0.6  # of the examples. The rest are other robots: a minute of noise alone is soon learned by heart.


def fine_tune(
    robot: KnownRobot, voices: Voices, steps: int, advance: Callable[[], None] = lambda: None
) -> NetworkWeights:
    """Calls `advance` after each step."""
    rng = np.random.default_rng(0)
    others, network = SimulatedExamples(voices, rng), Network(shipped_network())

    def draw() -> Example:
        return draw_example(robot, voices, rng, variation=1.0) if rng.random() < _OWN_SHARE else others()

    trainer = Trainer(network, draw, rng)
    for step in range(steps):
        trainer.step(learning_rate(_PEAK_RATE, step, steps))
        advance()
    return network.weights()
