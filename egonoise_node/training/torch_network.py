"""The network of `egonoise_node.network` in torch, for training."""

from typing import Any

import torch
from torch import Tensor, nn

from egonoise_node import stft
from egonoise_node.features import BIN_TURNS, CELL_OF_BIN, CELLS, FINE_CELLS
from egonoise_node.network import (
    BAND_CELLS,
    BAND_OF_CELL,
    BANDS,
    CONTEXT,
    EVIDENCE,
    FROM_PITCHES,
    LAYERS,
    OUTPUTS,
    PITCH_WEIGHT,
    PITCHES,
    SINGLE_BANDS,
    TO_PITCHES,
    UNITS,
    WIDTH,
    NetworkWeights,
)
from selfnoise_common.arrays import Integers
from selfnoise_common.jit import kernel

_SPREAD = nn.functional.one_hot(torch.from_numpy(BAND_OF_CELL[SINGLE_BANDS:] - SINGLE_BANDS)).float()
_TO_PITCHES, _FROM_PITCHES = torch.from_numpy(TO_PITCHES).T, torch.from_numpy(FROM_PITCHES).T


class _Rectify(torch.autograd.Function):
    """ReLU in place. On a CPU, torch's own backward pass branches on every value and takes a quarter of a step."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.mark_dirty(values)
        context.save_for_backward(values.relu_())
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        # numpy has no bfloat16, but a float's bits as an integer have its sign, and are zero when it is.
        bits = torch.int16 if gradient.itemsize == 2 else torch.int32
        _pass_where_positive(
            *(part.detach().view(-1).view(bits).numpy() for part in (gradient, *context.saved_tensors))
        )
        return gradient


@kernel
def _pass_where_positive(gradient: Integers, values: Integers) -> None:
    for i in range(len(values)):
        gradient[i] *= values[i] > 0


def _rectify(values: Tensor) -> Tensor:
    rectified: Tensor = _Rectify.apply(values)  # type: ignore[no-untyped-call]
    return rectified


class Network(nn.Module):
    def __init__(self, weights: NetworkWeights | None = None) -> None:
        super().__init__()
        self.memory = nn.LSTM(UNITS, UNITS)
        self.memory.get_parameter("bias_hh_l0").requires_grad_(False).zero_()  # one bias is enough
        self.layers = nn.ModuleDict({name: nn.Linear(i, o) for name, (o, i) in LAYERS.items() if name != "memory"})
        with torch.no_grad():
            for name, scale in (("encode", 2), ("evidence", 3), ("local", 1.5), ("refine", 1.5)):
                self._parts(name)[0].mul_(scale)
            self._parts("encode")[0][:, 4] = 0  # the NMF's fit is absent from the first examples
            self._parts("decide")[0][1:] *= 0.1
            for name, layer in weights.layers.items() if weights else ():
                parts = self._parts(name)
                for part, values in zip(
                    parts, torch.from_numpy(layer).split([p.shape[1] for p in parts], 1), strict=True
                ):
                    part.copy_(values)

    def _parts(self, name: str) -> list[Tensor]:
        """Views of the parameters that, side by side, are the layer's tensor in a model file."""
        if name == "memory":
            *matrices, bias, _ = self.memory.parameters()
        else:
            *matrices, bias = self.layers[name].parameters()
        return [*matrices, bias[:, None]]

    def weights(self) -> NetworkWeights:
        return NetworkWeights({name: torch.cat(self._parts(name), 1).detach().numpy() for name in LAYERS})

    def _per_cell(self, name: str, values: Tensor) -> Tensor:
        """Apply a layer to (channels, N). With the channels first, these thin products run much faster."""
        weight, bias = self._parts(name)
        return torch.addmm(bias, weight[:, : len(values)], values)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From features (FEATURES, T, B, CELLS) and a state (2, B, UNITS) to (OUTPUTS, T, B, CELLS) and a state."""
        shape = (-1, *features.shape[1:])
        cells = _rectify(self._per_cell("encode", features.flatten(1)))
        evidence, voicing = self._per_cell("evidence", cells).view(shape).split(EVIDENCE)
        single, rest = evidence.split([SINGLE_BANDS, CELLS - SINGLE_BANDS], -1)
        bands = torch.cat([single, rest @ (_SPREAD / BAND_CELLS)], -1)
        salience = (voicing[0, ..., :FINE_CELLS] + 0.5 * features[3, ..., :FINE_CELLS]) @ _TO_PITCHES

        heard = _rectify(
            self.layers["gather"](torch.cat([*bands, PITCH_WEIGHT * salience.softmax(-1)], -1).flatten(0, 1))
        )
        heard = heard.view(*features.shape[1:3], UNITS)
        with torch.autocast("cpu", enabled=False):  # a slow change of the memory would be rounded away
            remembered, (hidden, memory) = self.memory(heard.float(), (state[:1], state[1:]))
        mixed = _rectify(self.layers["mix"](torch.cat([heard, remembered], -1).flatten(0, 1)))
        context, pitches = self.layers["scatter"](mixed).split([CONTEXT * BANDS, PITCHES], -1)

        comb = (salience.flatten(0, 1) + pitches).softmax(-1) @ _FROM_PITCHES
        single, rest = context.view(-1, CONTEXT, BANDS).transpose(0, 1).split([SINGLE_BANDS, BANDS - SINGLE_BANDS], -1)
        context = torch.cat([single, rest @ _SPREAD.T], -1)
        context = torch.cat([context, nn.functional.pad(comb, (0, CELLS - FINE_CELLS))[None]]).flatten(1)
        of_context = self._parts("local")[0][:, WIDTH:].to(context.dtype)
        cells = _rectify(self._per_cell("local", cells).addmm_(of_context, context))
        cells = _rectify(self._per_cell("refine", cells))
        return self._per_cell("decide", cells).view(shape).float(), torch.cat([hidden, memory])


def apply_filter(outputs: Tensor, spectra: Tensor) -> Tensor:
    """Filter spectra (T + 1, B, BINS), which start with the frame before, into (T, B, BINS)."""
    logit, fine = outputs.split([1, OUTPUTS - 1])
    gain = logit[0].sigmoid()
    low, high = gain.split(FINE_CELLS, -1)
    turn, real, imaginary = fine[..., :FINE_CELLS] * (low * (1 - low))
    before = spectra[:-1, :, :FINE_CELLS] * torch.from_numpy(BIN_TURNS[:FINE_CELLS])
    low = torch.complex(low, turn) * spectra[1:, :, :FINE_CELLS] + torch.complex(real, imaginary) * before
    high = high.index_select(-1, torch.from_numpy(CELL_OF_BIN[FINE_CELLS:] - FINE_CELLS))
    return torch.cat([low, high * spectra[1:, :, FINE_CELLS:]], -1)


def synthesise(spectra: Tensor) -> Tensor:
    """The finished samples (B, (T − 1) · HOP) of spectra (T, B, BINS)."""
    tails = torch.fft.irfft(spectra)[..., -stft.OVERLAP :] * torch.from_numpy(stft.SYNTHESIS_WINDOW)
    first, second = tails.split(stft.HOP, -1)
    return torch.add(second[:-1], first[1:]).transpose(0, 1).flatten(1)
