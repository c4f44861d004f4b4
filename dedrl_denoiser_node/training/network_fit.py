"""The loop that trains the network on top of the linear calibration."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from dedrl_denoiser_node.network import NetworkWeights
from dedrl_denoiser_node.training.checkpoint import restore_checkpoint, save_checkpoint
from dedrl_denoiser_node.training.learner import VALIDATION_INTERVAL, Learner
from dedrl_denoiser_node.training.linear import LinearFit
from dedrl_denoiser_node.training.losses import Batch
from dedrl_denoiser_node.training.settings import TrainingSettings
from dedrl_denoiser_node.training.tracks import Track


@dataclass(frozen=True)
class NetworkFit:
    """The best network by validation. Its `error` there is 1 if it is no better than the linear calibration."""

    weights: NetworkWeights
    step: int
    error: float
    resumed_at: int


def fit_network(
    tracks: list[Track],
    linear: LinearFit,
    settings: TrainingSettings,
    checkpoint: Path | None,
    progress: Callable[[int, float], None],
) -> NetworkFit:
    """`progress` gets the steps done and the best validation error so far."""
    threads = torch.get_num_threads()
    # The tensors are too small to share out, and the order of a sum must not depend on the number of cores.
    torch.set_num_threads(1)
    try:
        data = Batch.of(tracks, linear, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        learner, job = Learner(data, linear.spread, settings), _identify(data, settings)
        if checkpoint:
            restore_checkpoint(checkpoint, learner, job)
        resumed_at = int(learner.steps_done)
        for done in range(resumed_at + 1, settings.steps + 1):
            learner.step()
            if checkpoint and done % VALIDATION_INTERVAL == 0:
                save_checkpoint(checkpoint, learner, job)
            progress(done, float(learner.best_error))
    finally:
        torch.set_num_threads(threads)
    weights = learner.best.export(linear.zero_rate)
    return NetworkFit(weights, int(learner.best_step), float(learner.best_error), resumed_at)


def _identify(data: Batch, settings: TrainingSettings) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in (data.frames, data.errors):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
