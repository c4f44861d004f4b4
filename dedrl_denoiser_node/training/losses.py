"""The losses L_l and L_u of Eq. 2: errors of SO(3) increments, as `tracks` derives them."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dedrl_denoiser_node.training.linear import LinearFit
from dedrl_denoiser_node.training.tracks import SPANS, STRIDE, Increments, Track
from selfnoise_common.arrays import Floats

_SOFTNESS = 0.1  # errors below this share of the usual one count quadratically, and larger ones linearly


@dataclass(frozen=True)
class Batch:
    """B tracks padded to K frames. The masks and errors have a row for each of the S spans, by starting frame."""

    frames: Tensor  # (B, K, 8), with the zero rate taken off
    levers: Tensor  # (B, K, 3, 3): ∫ R dt over each frame
    errors: Tensor  # (B, K, S, 3) rad, under the linear calibration
    training: Tensor  # (B, K, S)
    validation: Tensor  # (B, K, S)
    present: Tensor  # (B, K, S): the increment lies within the track

    @classmethod
    def of(cls, tracks: list[Track], fit: LinearFit, device: torch.device) -> "Batch":
        columns = zip(*(_arrays(track, fit) for track in tracks), strict=True)
        padded = (pad_sequence([torch.tensor(a, dtype=torch.float32) for a in column], True) for column in columns)
        return cls(*(tensor.to(device) for tensor in padded))

    def select(self, rows: Tensor, first_frame: int = 0) -> "Batch":
        return Batch(*(getattr(self, entry.name)[rows, first_frame:] for entry in fields(self)))

    def turns(self, corrections: Tensor, noise: Tensor | None = None) -> Tensor:
        """(B, K, 3): how far the attitude has been turned at each frame's end, by corrections and by added noise."""
        # A frame's correction is known only when it ends, and acts on the next one.
        change = torch.nn.functional.pad(corrections[:, :-1], (0, 0, 1, 0))
        if noise is not None:
            change = change + noise[..., :3]
        return (self.levers * change[:, :, None]).sum(dim=3).cumsum(dim=1)

    def usual_errors(self) -> Tensor:
        """(S,) rad: each span's median error under the linear calibration, or a shorter span's if it has none."""
        usual = self.errors.new_full((len(SPANS),), 1e-5)
        for index in range(len(SPANS)):
            sizes = self.errors[:, :, index][self.training[:, :, index] > 0].norm(dim=1)
            if len(sizes):
                usual[index:] = sizes.median().clamp(min=1e-5)
        return usual


def increment_loss(turns: Tensor, errors: Tensor | None, mask: Tensor, usual: Tensor) -> Tensor:
    """The mean over spans of the increments' mean error, in units of `usual`. With no `errors`, `turns` should be 0."""
    total = turns.sum() * 0
    counts = mask[:, ::STRIDE].sum(dim=(0, 1))
    for index, span in enumerate(SPANS):
        starts = slice(None, -span, STRIDE)
        residuals = turns[:, span::STRIDE] - turns[:, starts]
        if errors is not None:
            residuals = residuals + errors[:, starts, index]
        sizes = ((residuals / usual[index]).square().sum(dim=2) + _SOFTNESS**2).sqrt()
        total = total + (sizes * mask[:, starts, index]).sum() / counts[index].clamp(min=1)
    return total / (counts > 0).sum().clamp(min=1)


def _arrays(track: Track, fit: LinearFit) -> list[Floats]:
    increments, count = Increments(track, fit.rates(track)), len(track.ends)
    frames = track.frames()
    frames[:, :3] -= fit.zero_rate
    errors, masks = np.zeros((count, len(SPANS), 3)), np.zeros((3, count, len(SPANS)))
    for index, span in enumerate(SPANS):
        for mask, known in zip(masks, (track.training, track.validation), strict=False):
            starts, values = increments.errors(span, known)
            errors[starts, index], mask[starts, index] = values, 1
        masks[2, :-span, index] = 1
    return [frames, np.diff(increments.levers(), axis=0, prepend=0), errors, *masks]
