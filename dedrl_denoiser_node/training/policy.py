"""The agent of DeDRLSSL, which chooses the noise on the student's input (section II-A of the paper)."""

import torch
from torch import Tensor, nn

from dedrl_denoiser_node.network import CHANNELS

MEAN_RANGE = 1.0  # α_m
MEAN_OFFSET = 0.5  # β_m
SPREAD_RANGE = 1.0  # α_v
REWARD_THRESHOLD = 1.5  # τ, with the validation error in units of the linear calibration's
PENALTY = 3.0  # ε
EXPLORATION = 0.5  # the standard deviation of the Gaussian policy, before the tanh of the action mappings
_WIDTH = 16


def noise_of(action: Tensor) -> tuple[float, float]:
    """The paper's action mappings: the noise's mean m = 10^(α_m tanh a₀ − β_m) and its std = exp(α_v tanh a₁)."""
    mean, spread = torch.tanh(action)
    return float(10 ** (MEAN_RANGE * mean - MEAN_OFFSET)), float(torch.exp(SPREAD_RANGE * spread))


def reward_of(error: float) -> float:
    """Eq. 1."""
    return -error if error < REWARD_THRESHOLD else -PENALTY


class Policy(nn.Module):
    """π_θ(A | B): two linear layers, from the mean of the encoder's feature map to the centre of a Gaussian."""

    last_reward: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.shared, self.heads = nn.Linear(CHANNELS, _WIDTH), nn.Linear(_WIDTH, 2)
        nn.init.zeros_(self.heads.weight)
        self.register_buffer("last_reward", torch.tensor(reward_of(1.0)))

    def forward(self, state: Tensor) -> Tensor:
        centre: Tensor = self.heads(torch.tanh(self.shared(state)))
        return centre

    def act(self, state: Tensor, generator: torch.Generator) -> Tensor:
        """Draw an action (line 12 of Algorithm 1)."""
        action: Tensor = self(state).detach() + EXPLORATION * torch.randn(2, generator=generator).to(state.device)
        return action

    def reinforce(self, optimiser: torch.optim.Optimizer, state: Tensor, action: Tensor, reward: float) -> None:
        """Climb r ∇ log π(A | B) (line 11).

        The last reward is subtracted first. That leaves the expected gradient as it is, and without it the network's
        steady progress would drown the effect of the action.
        """
        log_probability = -((action - self(state)) / EXPLORATION).square().sum() / 2
        optimiser.zero_grad()
        (-(reward - float(self.last_reward)) * log_probability).backward()
        optimiser.step()
        self.last_reward.fill_(reward)
