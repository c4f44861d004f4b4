"""From runs to a model: the linear calibration, the network, and the choice between them on held-out truth."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import Calibration, GyroModel, Profile
from dedrl_denoiser_node.network import FRAME_PERIOD
from dedrl_denoiser_node.settings import GyroSettings
from dedrl_denoiser_node.training.linear import fit_linear
from dedrl_denoiser_node.training.network_fit import fit_network
from dedrl_denoiser_node.training.profile import finish_model
from dedrl_denoiser_node.training.runs import Run
from dedrl_denoiser_node.training.settings import TrainingSettings
from dedrl_denoiser_node.training.tracks import SPANS, STRIDE, Increments, Track, make_tracks
from selfnoise_common.errors import RecordingError

RAW, LINEAR, NETWORK = "raw gyro", "linear calibration", "calibration and network"
NETWORK_MARGIN = 0.9  # the best of many checkpoints beats the linear calibration a little by chance alone
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """`errors` has each candidate's mean error on the held-out truth in degrees, by the seconds integrated over."""

    model: GyroModel
    chosen: str
    errors: dict[str, dict[float, float]]
    resumed_at: int


def train(
    runs: Sequence[Run],
    settings: TrainingSettings,
    checkpoint: Path | None = None,
    progress: Callable[[int, float], None] = lambda step, error: None,
) -> Training:
    """Train on runs of which at least one has truth. A part that does not help on held-out truth is left out.

    The state is kept in `checkpoint`, and taken from it if it is there. The caller removes it.
    """
    pairs = [(run.imu, run.truth) for run in runs]
    tracks = make_tracks(pairs)
    _check_enough(tracks)
    linear = fit_linear(tracks)
    network = fit_network(tracks, linear, settings, checkpoint, progress)

    calibration = Calibration(linear.matrix, linear.bias)
    candidates = {
        RAW: GyroModel(Calibration(), None, Profile(), {}),
        LINEAR: GyroModel(calibration, None, Profile(), {}),
        NETWORK: GyroModel(calibration, network.weights, Profile(), {}),
    }
    errors = {name: _held_out_errors(model, tracks) for name, model in candidates.items()}
    chosen = choose(errors, network.error)
    best = candidates[chosen]
    matrix, bias = best.calibration.gyro_matrix, best.calibration.gyro_bias
    if chosen == LINEAR:
        # No network rests on this calibration, so it can still learn from the held-out truth.
        linear = fit_linear([replace(track, training=track.training | track.validation) for track in tracks])
        matrix, bias = linear.matrix, linear.bias
    if chosen == RAW:
        _log.warning(
            "nothing that was learned beats the raw gyro on held-out truth, so the model leaves its rates alone"
        )
    provenance = asdict(settings) | {
        "recordings": [run.name for run in runs],
        "chosen": chosen,
        "best_step": network.step,
        "validation_error": round(network.error, 4),
    }
    return Training(finish_model(matrix, bias, best.network, pairs, provenance), chosen, errors, network.resumed_at)


def choose(errors: dict[str, dict[float, float]], network_error: float) -> str:
    """The fullest candidate that is no worse than the raw gyro."""
    raw = errors[RAW]
    for name in [NETWORK, LINEAR] if network_error < NETWORK_MARGIN else [LINEAR]:
        if np.mean([errors[name][span] / (raw[span] + 1e-12) for span in raw]) <= 1:
            return name
    return RAW


def _check_enough(tracks: list[Track]) -> None:
    span = SPANS[0]
    for masks in ([track.training for track in tracks], [track.validation for track in tracks]):
        if not any((known[span:] & known[:-span])[::STRIDE].any() for known in masks):
            duration = sum((track.training | track.validation).sum() for track in tracks) * FRAME_PERIOD
            raise RecordingError(
                f"only {duration:.1f} s of unbroken IMU data has ground truth, and training needs about 12 s in one "
                "recording: give more, or train without truth by --labeled-fraction 0"
            )


def _held_out_errors(model: GyroModel, tracks: list[Track]) -> dict[float, float]:
    denoiser = GyroDenoiser(model, GyroSettings(open_loop=True))
    sizes: dict[int, list[float]] = {span: [] for span in SPANS}
    for track in tracks:
        if track.validation.any():
            denoiser.reset()
            increments = Increments(track, denoiser.process(track.imu).rate)
            for span in SPANS:
                sizes[span].extend(np.linalg.norm(increments.errors(span, track.validation)[1], axis=1))
    return {span * FRAME_PERIOD: float(np.degrees(np.mean(found))) for span, found in sizes.items() if found}
