"""SOAP (Vyas et al., ICLR 2025): Adam in the eigenbasis of each weight matrix's gradient statistics.

It needs far fewer steps than Adam, which is what makes training on one core practical.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _VARIANCE_DECAY, _WEIGHT_DECAY = 0.93, 0.99, 0.04
_REFRESH_STEPS = 30
_LONGEST_SIDE = 600


class _Matrix:
    """The state of one parameter, seen as (blocks, rows, columns). An LSTM's four gates are four blocks."""

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        rows, columns = parameter.shape
        blocks = 4 if rows > _LONGEST_SIDE else 1
        self.shape = (blocks, rows // blocks, columns)
        self.mean, self.variance = torch.zeros(self.shape), torch.zeros(self.shape)
        self.left, self.right = (torch.eye(side).repeat(blocks, 1, 1) for side in self.shape[1:])
        self.left_moment, self.right_moment = torch.zeros_like(self.left), torch.zeros_like(self.right)

    def rotated(self, gradient: Tensor, step: int) -> Tensor:
        gradient = gradient.view(self.shape)
        if step % 2:
            self.left_moment.baddbmm_(gradient, gradient.mT, beta=_VARIANCE_DECAY)
            self.right_moment.baddbmm_(gradient.mT, gradient, beta=_VARIANCE_DECAY)
        if step % _REFRESH_STEPS == 1 or step in (5, 15):
            left, right = (torch.linalg.eigh(m.double())[1].float() for m in (self.left_moment, self.right_moment))
            left_change, right_change = left.mT @ self.left, self.right.mT @ right
            self.mean = left_change @ self.mean @ right_change
            self.variance = left_change.square() @ self.variance @ right_change.square()
            self.left, self.right = left, right
        return self.left.mT @ gradient @ self.right


class Soap:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        everything = list(parameters)
        self._matrices = [_Matrix(parameter) for parameter in everything if parameter.ndim == 2]
        self._vectors = torch.optim.Adam([p for p in everything if p.ndim != 2], betas=(_MOMENTUM, _VARIANCE_DECAY))
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use up the parameters' gradients."""
        self._steps += 1
        correction = (1 - _VARIANCE_DECAY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        for matrix in self._matrices:
            assert matrix.parameter.grad is not None
            gradient = matrix.rotated(matrix.parameter.grad, self._steps)
            matrix.mean.lerp_(gradient, 1 - _MOMENTUM)
            matrix.variance.lerp_(gradient.square_(), 1 - _VARIANCE_DECAY)
            update = matrix.left @ (matrix.mean / matrix.variance.sqrt().add_(1e-9)) @ matrix.right.mT
            matrix.parameter.mul_(1 - rate * _WEIGHT_DECAY)
            matrix.parameter.sub_(update.view_as(matrix.parameter), alpha=rate * correction)
            matrix.parameter.grad = None
        self._vectors.param_groups[0]["lr"] = rate
        self._vectors.step()
        self._vectors.zero_grad()
