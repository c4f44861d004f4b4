"""Saving and restoring a `Learner`, so that an interrupted training goes on where it stopped."""

import logging
from pathlib import Path
from typing import Any

import torch

from dedrl_denoiser_node.training.learner import Learner
from selfnoise_common.errors import ModelError
from selfnoise_common.model_file import ModelFile

_KIND = "gyro checkpoint"
_log = logging.getLogger(__name__)


def save_checkpoint(path: Path, learner: Learner, job: str) -> None:
    """`job` identifies the data and the settings."""
    tensors = {f"learner/{name}": tensor for name, tensor in learner.state_dict().items()}
    for number, optimiser in enumerate(learner.optimisers):
        for parameter, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in state.items()}
    ModelFile(_KIND, {"job": job}, {name: tensor.cpu().numpy() for name, tensor in tensors.items()}).save(path)


def restore_checkpoint(path: Path, learner: Learner, job: str) -> None:
    """Load the checkpoint at `path`, if there is one and it belongs to this `job`."""
    if not path.exists():
        return
    try:
        file = ModelFile.load(path, _KIND)
    except ModelError as error:
        raise ModelError(f"cannot resume, so remove or rename the checkpoint: {error}") from error
    if file.description.get("job") != job:
        _log.warning("%s is from other recordings or settings, so training starts afresh", path)
        return
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for name, tensor in file.tensors.items():
        group, _, rest = name.rpartition("/")
        groups.setdefault(group, {})[rest] = torch.tensor(tensor)
    try:
        learner.load_state_dict(groups.get("learner", {}))
    except RuntimeError as error:
        raise ModelError(f"cannot resume, so remove the checkpoint: {path} does not fit the network") from error
    for number, optimiser in enumerate(learner.optimisers):
        prefix = f"{number}/"
        state: dict[int, Any] = {int(key.removeprefix(prefix)): groups[key] for key in groups if key.startswith(prefix)}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
