"""One step of training, for each method. Algorithm 1 of the paper is `Learner.step`."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn

from dedrl_denoiser_node.network import CHANNELS, FRAME_PERIOD
from dedrl_denoiser_node.training.losses import Batch, increment_loss
from dedrl_denoiser_node.training.policy import Policy, noise_of, reward_of
from dedrl_denoiser_node.training.settings import TrainingSettings
from dedrl_denoiser_node.training.torch_network import TorchNetwork
from dedrl_denoiser_node.training.tracks import SPANS

LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.5
CONSISTENCY_WEIGHT = 0.01  # λ
TEACHER_MOMENTUM = 0.9  # γ
PRETRAINING_SHARE = 0.2
BATCH_TRACKS = 8
VALIDATION_INTERVAL = 10  # steps

# Augmentation, in units of the bias's spread from run to run unless said.
_REACH = 8.0
_RUN_BIAS = 1.5
_WEAK_NOISE = 0.1
_ACCELERATION_NOISE = 0.01  # m/s², beside the weak noise on the rates
_LATE_STARTS = 0.1  # the share of steps whose tracks lose their beginning, as when a node starts in mid-flight
_OTHER_RATES = 0.25  # the share of tracks made to look as if sampled at another rate


class Learner(nn.Module):
    """All that changes in training. Its random numbers depend only on the seed and the step, so it can resume."""

    steps_done: Tensor
    best_error: Tensor
    best_step: Tensor
    state: Tensor

    def __init__(self, data: Batch, spread: float, settings: TrainingSettings) -> None:
        super().__init__()
        self._data, self._spread, self._settings = data, spread, settings
        self._labelled, self._held_out = (m.sum(dim=(1, 2)).nonzero()[:, 0] for m in (data.training, data.validation))
        self._validation, self._usual = data.select(self._held_out), data.usual_errors()
        drift = float(self._usual[1]) / (SPANS[1] * FRAME_PERIOD)
        examples = data.frames[self._labelled][data.present[self._labelled, :, 0] > 0].cpu()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.student = TorchNetwork(examples, min(5 * drift, 0.1), _REACH * spread * settings.memory)
            self.policy = Policy()
        self.teacher, self.best = copy.deepcopy(self.student), copy.deepcopy(self.student)
        self.register_buffer("steps_done", torch.tensor(0))
        self.register_buffer("best_step", torch.tensor(0))
        self.register_buffer("best_error", torch.tensor(math.inf))
        self.register_buffer("state", torch.zeros(CHANNELS))
        self.to(data.frames.device)
        self.optimisers = (
            torch.optim.AdamW(self.student.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY),
            torch.optim.Adam(self.policy.parameters(), LEARNING_RATE),
        )
        self._linear_error = self._validation_loss(torch.zeros_like(self._validation.frames[..., :3]))
        self._generator = torch.Generator()

    def step(self) -> None:
        """Pretrain on labelled data at first, and then add the consistency loss on all data."""
        done, settings = int(self.steps_done), self._settings
        self._generator.manual_seed(int(np.random.SeedSequence([settings.seed, done]).generate_state(1)[0]))
        has_policy = settings.method == "dedrlssl"
        pretraining = settings.method == "supervised" or done < PRETRAINING_SHARE * settings.steps
        state = self.state.clone()
        action = self.policy.act(state, self._generator) if has_policy else torch.zeros(2)

        loss = self._supervised_loss(noise_of(action) if has_policy and pretraining else (0.0, 0.0))
        if not pretraining:
            loss = loss + CONSISTENCY_WEIGHT * self._consistency_loss(noise_of(action))  # Eq. 2
        self._descend(loss, (1 + math.cos(math.pi * done / settings.steps)) / 2)
        self._update_teacher(0.0 if pretraining else TEACHER_MOMENTUM)
        self.steps_done += 1

        due = (done + 1) % VALIDATION_INTERVAL == 0 or done + 1 == settings.steps
        error = self.validation_error() if due or has_policy else math.nan
        if has_policy:
            self.policy.reinforce(self.optimisers[1], state, action, reward_of(error))
        if due and error < self.best_error:
            self.best_error.fill_(error)
            self.best_step.fill_(done + 1)
            self.best.load_state_dict(self.student.state_dict())

    @torch.no_grad()
    def validation_error(self) -> float:
        """eⁿ: the student's loss on the held-out truth, over that of the linear calibration alone."""
        return self._validation_loss(self.student(self._validation.frames)) / self._linear_error

    def _validation_loss(self, corrections: Tensor) -> float:
        batch = self._validation
        return float(increment_loss(batch.turns(corrections), batch.errors, batch.validation, self._usual))

    def _supervised_loss(self, chosen_noise: tuple[float, float]) -> Tensor:
        """L_l. Every track gets a new bias, so that the network learns to find a run's bias and not to recite it."""
        batch = self._draw(self._labelled)
        noise = self._noise(batch, *chosen_noise)
        noise[..., :3] += _RUN_BIAS * self._spread * self._normal(len(noise), 1, 3)
        frames = self._resampled(batch.frames + noise)
        hidden = self.student.encode(frames)
        present = batch.present[:, :, :1]
        self.state.copy_((hidden.detach() * present).sum(dim=(0, 1)) / present.sum().clamp(min=1))
        turns = batch.turns(self.student.regress(frames, hidden), noise)
        return increment_loss(turns, batch.errors, batch.training, self._usual)

    def _consistency_loss(self, chosen_noise: tuple[float, float]) -> Tensor:
        """L_u: the student's increments under the noise ϕ_c, against the teacher's under weak noise."""
        batch = self._draw(torch.arange(len(self._data.frames)))
        strong, weak = self._noise(batch, *chosen_noise), self._noise(batch, 0.0, 1.0)
        with torch.no_grad():
            target = batch.turns(self.teacher(batch.frames + weak), weak)
        turns = batch.turns(self.student(batch.frames + strong), strong)
        return increment_loss(turns - target, None, batch.present, self._usual)

    def _draw(self, rows: Tensor) -> Batch:
        rows = rows[torch.randperm(len(rows), generator=self._generator)[:BATCH_TRACKS]]
        late, share = torch.rand(2, generator=self._generator).tolist()
        first = int(share * min(300, self._data.frames.shape[1] / 4)) if late < _LATE_STARTS else 0
        return self._data.select(rows, first)

    def _noise(self, batch: Batch, mean: float, std: float) -> Tensor:
        """Gaussian noise for a batch's frames. The mean takes a random sign on each axis, or it would teach a bias."""
        count, length, _ = batch.frames.shape
        noise = torch.zeros_like(batch.frames)
        if std:
            scales = noise.new_tensor([_WEAK_NOISE * self._spread] * 3 + [_ACCELERATION_NOISE] * 3)
            noise[..., :6] = std * scales * self._normal(count, length, 6)
            noise[..., :3] += mean * self._spread * self._normal(count, 1, 3).sign()
        return noise

    def _resampled(self, frames: Tensor) -> Tensor:
        """The sample rate shows only in the deviations within a frame: they grow with it, and vanish at 10 Hz."""
        chosen, level = torch.rand(2, len(frames), 1, 1, generator=self._generator).to(frames.device)
        factor = torch.where(chosen < _OTHER_RATES, (3 * level - 1).clamp(min=0), 1)
        return torch.cat([frames[..., :6], frames[..., 6:] * factor], dim=2)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator).to(self.state.device)

    def _descend(self, loss: Tensor, rate_share: float) -> None:
        optimiser = self.optimisers[0]
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate_share
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), 1.0)
        optimiser.step()

    @torch.no_grad()
    def _update_teacher(self, momentum: float) -> None:
        """g ← γ g + (1 − γ) f (line 14)."""
        for teacher, student in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            teacher.lerp_(student, 1 - momentum)
