"""The paper's two supervised baselines, which run at the IMU's full rate.

DIM is the network and the loss of Brossard et al. (2020). DIG (Huang et al. 2022) is described in the paper only as
a temporal convolutional network, so the residual one here is our reading. It shares DIM's loss and training.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from dedrl_denoiser_node.training.linear import fit_linear
from dedrl_denoiser_node.training.runs import Run
from dedrl_denoiser_node.training.stretches import Truth
from dedrl_denoiser_node.training.tracks import make_tracks
from selfnoise_common.arrays import Floats

_DILATIONS = (1, 4, 16, 64)
_HUBER = 0.005  # rad


def _causal(inputs: int, outputs: int, taps: int, dilation: int) -> nn.Module:
    padding = nn.ReplicationPad1d(((taps - 1) * dilation, 0))
    convolution = nn.Conv1d(inputs, outputs, taps, dilation=dilation)
    return nn.Sequential(padding, convolution, nn.BatchNorm1d(outputs), nn.GELU(), nn.Dropout(0.1))


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = hidden + self.layers(hidden)
        return result


def _dim() -> nn.Sequential:
    layers = (_causal(*sizes) for sizes in zip((6, 16, 32, 64), (16, 32, 64, 128), [7] * 4, _DILATIONS, strict=True))
    return nn.Sequential(*layers, nn.Conv1d(128, 3, 1))


def _dig() -> nn.Sequential:
    blocks = (_Residual(_causal(32, 32, 4, dilation), _causal(32, 32, 4, dilation)) for dilation in _DILATIONS)
    return nn.Sequential(nn.Conv1d(6, 32, 1), *blocks, nn.Conv1d(32, 3, 1))


NETWORKS: dict[str, Callable[[], nn.Sequential]] = {"DIM": _dim, "DIG": _dig}


class Baseline(nn.Module):
    """A learned matrix times the raw rate, plus the network's output.

    It starts from our linear calibration, which spares it the first few hundred steps.
    """

    def __init__(self, name: str, runs: list[Run]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self._examples = [_labelled(run) for run in runs]
        readings = torch.cat([example[:, :6] for example in self._examples])
        self._mean, self._deviation = readings.mean(dim=0), readings.std(dim=0)
        linear = fit_linear(make_tracks([(run.imu, run.truth) for run in runs]))
        self._matrix, self._bias = torch.tensor(linear.matrix).float(), torch.tensor(linear.bias).float()
        self.misalignment, self.network = nn.Parameter(torch.zeros(3, 3)), NETWORKS[name]()
        for parameter in self.network[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, readings: Tensor) -> Tensor:
        """Clean rates (B, N, 3) from readings (B, N, 6)."""
        output: Tensor = self.network(((readings - self._mean) / self._deviation).mT).mT
        return readings[..., :3] @ (self._matrix + 0.01 * self.misalignment).T - self._bias + 0.002 * output

    def training_steps(self, steps: int, samples: int) -> Iterator[None]:
        """Take one step at a time, each on a random piece of `samples` from every run."""
        optimiser = torch.optim.Adam(self.parameters(), 0.01, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 1e-3)
        for _ in range(steps):
            starts = [int(torch.randint(len(example) - samples, ())) for example in self._examples]
            batch = torch.stack(
                [x[start : start + samples + 1] for x, start in zip(self._examples, starts, strict=True)]
            )
            optimiser.zero_grad()
            _loss(self(batch[..., :6]), *batch[..., 6:].split([1, 1, 4], dim=2)).backward()
            optimiser.step()
            schedule.step()
            yield

    @torch.no_grad()
    def denoise(self, run: Run) -> Floats:
        readings = torch.tensor(np.c_[run.imu.rates, run.imu.accelerations]).float()
        rates: Floats = self.eval()(readings[None])[0].double().numpy()
        return rates


def _labelled(run: Run) -> Tensor:
    """Rows of the readings (6), the time step, whether the truth is known, and the true attitude (x, y, z, w)."""
    assert run.truth
    truth, imu = Truth(run.truth), run.imu
    known, steps = truth.known(imu.stamps), np.diff(imu.stamps, prepend=imu.stamps[0]) * 1e-9
    rows = np.c_[imu.rates, imu.accelerations, steps, known, truth.attitudes(imu.stamps).as_quat()]
    first, last = np.flatnonzero(known)[[0, -1]]
    return torch.tensor(rows[first:last]).float()


def _product(a: Tensor, b: Tensor) -> Tensor:
    (u, s), (v, t) = a.split([3, 1], dim=2), b.split([3, 1], dim=2)
    return torch.cat([s * v + t * u + torch.linalg.cross(u, v), s * t - (u * v).sum(dim=2, keepdim=True)], dim=2)


def _loss(rates: Tensor, steps: Tensor, known: Tensor, truth: Tensor) -> Tensor:
    """The Huber loss on increments over 16 and 32 samples, each the product of two that are half as long."""
    halves = (rates[:, 1:] + rates[:, :-1]) * steps[:, 1:] / 4
    angles = halves.norm(dim=2, keepdim=True)
    increments = torch.cat([halves * torch.sinc(angles / torch.pi), torch.cos(angles)], dim=2)
    loss = torch.zeros(())
    for span in (2, 4, 8, 16, 32):
        increments = _product(increments[:, ::2], increments[:, 1::2])
        if span >= 16:
            undone = _product(truth[:, span::span] * torch.tensor([-1, -1, -1, 1]), truth[:, :-span:span])
            errors = 2 * _product(undone, increments)[..., :3] * known[:, span::span] * known[:, :-span:span]
            loss = loss + 1e6 * nn.functional.huber_loss(errors, torch.zeros_like(errors), delta=_HUBER) * 16 / span
    return loss
