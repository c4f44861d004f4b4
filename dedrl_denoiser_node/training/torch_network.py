"""The trainable twin of `dedrl_denoiser_node.network`, where `NetworkWeights` gives the equations."""

import torch
from torch import Tensor, nn

from dedrl_denoiser_node import network
from dedrl_denoiser_node.network import CHANNELS, FEATURES, LAYERS, NetworkWeights
from selfnoise_common.arrays import Floats

_LOCAL_GAIN = 0.6  # of the output limit, for each unit of the head's output
_GATE_START = -4.0


def describe(frames: Tensor) -> Tensor:
    """The features (…, 9) of frames (…, 8) whose rates already have the zero rate taken off."""
    sizes = torch.cat([frames[..., :3].norm(dim=-1, keepdim=True), frames[..., 6:]], dim=-1)
    floors = frames.new_tensor([network.RATE_FLOOR, network.RATE_FLOOR, network.ACCELERATION_FLOOR])
    return torch.cat([frames[..., :6], torch.log(sizes + floors)], dim=-1)


class TorchNetwork(nn.Module):
    """The denoiser f. `examples` (K, 8) set the features' scales; the limit and the reach are in rad/s.

    It starts with no local correction, so training starts from the linear calibration.
    """

    feature_mean: Tensor
    feature_gain: Tensor

    def __init__(self, examples: Tensor, output_limit: float, memory_reach: float) -> None:
        super().__init__()
        self.output_limit, self.memory_reach = output_limit, memory_reach
        features = describe(examples)
        # A feature that hardly varied in training must not be magnified until its noise looks like motion.
        least = torch.tensor([0.05, 0.5, 0.5]).repeat_interleave(3)
        self.register_buffer("feature_mean", features.mean(dim=0))
        self.register_buffer("feature_gain", 1 / features.std(dim=0).maximum(least))
        self.input_weight = nn.Parameter(torch.randn(FEATURES, CHANNELS) * 0.2)
        self.layer_weight = nn.Parameter(torch.randn(LAYERS, 2 * CHANNELS, CHANNELS) * 0.05)
        self.layer_bias = nn.Parameter(torch.zeros(LAYERS, CHANNELS))
        self.output_weight = nn.Parameter(torch.zeros(CHANNELS, 6))
        self.output_bias = nn.Parameter(torch.zeros(6))

    def encode(self, frames: Tensor) -> Tensor:
        """The feature map B, (batch, K, CHANNELS), of frames (batch, K, 8)."""
        features = (describe(frames) - self.feature_mean) * self.feature_gain
        hidden = features.clamp(-network.FEATURE_LIMIT, network.FEATURE_LIMIT) @ self.input_weight
        for layer, (weight, bias) in enumerate(zip(self.layer_weight, self.layer_bias, strict=True)):
            delay = min(2**layer, frames.shape[1])
            past = torch.cat([hidden[:, :1].expand(-1, delay, -1), hidden[:, :-delay]], dim=1)
            hidden = hidden + torch.relu(nn.functional.linear(torch.cat([hidden, past], dim=2), weight.T, bias))
        return hidden

    def regress(self, frames: Tensor, hidden: Tensor) -> Tensor:
        """The correction after each frame, (batch, K, 3) in rad/s."""
        weight, bias = self._head()
        local, gate = (hidden @ weight + bias).chunk(2, dim=2)
        correction = self.output_limit * torch.tanh(local)
        if not self.memory_reach:
            return correction
        rates = frames[..., :3]
        nearness = (1 - rates.square().sum(dim=2, keepdim=True) / self.memory_reach**2).clamp(min=0) ** 2
        # Growing the new terms is the same as fading the old ones, and needs no loop.
        growth = network.MEMORY_DECAY ** -torch.arange(frames.shape[1], device=frames.device, dtype=torch.float32)
        weights = nearness * growth[:, None] * torch.exp(gate.clamp(max=network.GATE_LIMIT))
        return correction - (weights * rates).cumsum(dim=1) / (growth[:, None] + weights.cumsum(dim=1))

    def forward(self, frames: Tensor) -> Tensor:
        return self.regress(frames, self.encode(frames))

    def _head(self) -> tuple[Tensor, Tensor]:
        gain = self.output_bias.new_tensor([_LOCAL_GAIN] * 3 + [1] * 3)
        return self.output_weight * gain, self.output_bias * gain + gain.new_tensor([0] * 3 + [_GATE_START] * 3)

    def export(self, zero_rate: Floats) -> NetworkWeights:
        weight, bias = self._head()
        scalars = {"output_limit": [self.output_limit], "memory_reach": [self.memory_reach], "zero_rate": zero_rate}
        tensors = self.state_dict() | {"output_weight": weight, "output_bias": bias}
        tensors |= {name: torch.tensor(value, dtype=torch.float32) for name, value in scalars.items()}
        return NetworkWeights(**{name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()})
