"""What the network is trained to do: leave little error, keep the speech intelligible, and keep pauses quiet."""

import torch
from torch import Tensor

from egonoise_node import stft

_SIZE = 512
_WINDOW = torch.hann_window(_SIZE) / torch.hann_window(_SIZE).norm()
_EDGES = 150 * 2 ** ((torch.arange(16) - 0.5) / 3)
_FREQUENCIES = torch.fft.rfftfreq(_SIZE, 1 / stft.RATE)[:, None]
_THIRD_OCTAVES = ((_EDGES[:-1] <= _FREQUENCIES) & (_EDGES[1:] > _FREQUENCIES)).float()

_INTELLIGIBILITY_WEIGHT = 12.0  # dB of error that one unit of ESTOI is worth
_COMPRESSED_WEIGHT = 0.15


def _powers(sound: Tensor) -> Tensor:
    real, imaginary = torch.view_as_real(torch.fft.rfft(sound.unfold(1, _SIZE, _SIZE // 2) * _WINDOW)).unbind(-1)
    return real.square() + imaginary.square() + 1e-8


def _normalised_envelopes(powers: Tensor, active: Tensor) -> Tensor:
    bands = (powers @ _THIRD_OCTAVES).sqrt()
    bands = (bands - (bands * active).sum(1, True) / active.sum(1, True).clamp(min=1)) * active
    bands = bands * (bands.square().sum(1, True) + 1e-3).rsqrt()
    bands = bands - bands.mean(2, True)
    return torch.mul(bands, (bands.square().sum(2, True) + 1e-3).rsqrt())


def loss(estimate: Tensor, speech: Tensor, tolerance: Tensor) -> Tensor:
    """In dB, for sounds (B, N) whose speech has about unit power. Errors far below `tolerance` (B,) count for little.

    The second term is ESTOI (Jensen and Taal 2016) over the whole excerpt, and the third compares square roots of
    magnitudes, which gives weak sounds a say.
    """
    error = 10 * ((estimate - speech).square().mean(1) + tolerance).log10()
    heard, meant = _powers(estimate), _powers(speech)
    active = (meant.mean(2, True) > 1e-3).float()
    intelligibility = (_normalised_envelopes(heard, active) * _normalised_envelopes(meant, active)).sum(2).mean(1)
    compressed = (heard.sqrt().sqrt() - meant.sqrt().sqrt()).square().mean((1, 2))
    compressed = 10 * (compressed + 0.02 * tolerance.sqrt()).log10()
    return (error - _INTELLIGIBILITY_WEIGHT * intelligibility + _COMPRESSED_WEIGHT * compressed).mean()
