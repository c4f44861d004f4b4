"""Nonnegative matrix factorisation under the Itakura-Saito divergence, beside a part that is modelled otherwise.

Time runs along the first axis, so every matrix is the transpose of the paper's: Y is (T, F), H is (T, K) and D is
(K, F), with one atom in each row.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from selfnoise_common.arrays import Floats

# A factor that reached zero could never grow again, and smaller ones multiply into denormal floats, which are slow.
TINY = 1e-15
# Of the mean power. The divergence is infinite at a power of zero, which digital silence has.
_POWER_FLOOR = 1e-8


class Part(Protocol):
    """A summand of the model Ŷ that is not a product of two matrices, such as Ŷ_P of Eq. 5."""

    def power(self) -> Floats:
        """Its share of Ŷ: (T, F)."""

    def update(self, pull: Floats, push: Floats) -> None:
        """Take one multiplicative step, given Y / Ŷ² and 1 / Ŷ."""


@dataclass(frozen=True)
class FixedPart:
    """Power that is already explained, and stays as it is."""

    explained: Floats

    def power(self) -> Floats:
        return self.explained

    def update(self, pull: Floats, push: Floats) -> None:
        pass


def divergence(power: Floats, model: Floats) -> float:
    """The Itakura-Saito divergence of Ŷ from Y, as a mean over all bins."""
    ratio = power.astype(np.float64) / model
    return float(np.mean(ratio - np.log(ratio) - 1))


def stepped(factor: Floats, pull: Floats, push: Floats) -> Floats:
    """Scale a factor by the root of the ratio of its gradient's negative and positive parts.

    The root makes this a majorisation-minimisation step (Févotte and Idier, 2011), so the divergence cannot rise.
    """
    result: Floats = np.maximum(factor * np.sqrt(pull / np.maximum(push, TINY)), TINY)
    return result


@dataclass
class Factorisation:
    """Ŷ = H D + part (Eq. 3 and 4). The first `fixed` atoms of D are left as they are."""

    activations: Floats  # H, (T, K)
    dictionary: Floats  # D, (K, F)
    fixed: int = 0
    part: Part | None = None

    def model(self) -> Floats:
        """Ŷ: (T, F)."""
        model: Floats = self.activations @ self.dictionary
        if self.part is not None:
            model += self.part.power()
        return model

    def fit(self, power: Floats, iterations: int) -> None:
        """Update all activations and then the free atoms, in turn. Y must be positive: see `normalised`."""
        free = slice(self.fixed, None)
        for _ in range(iterations):
            pull, push = self._gradient_parts(power)
            self.activations = stepped(self.activations, pull @ self.dictionary.T, push @ self.dictionary.T)
            if self.part is not None:
                self.part.update(pull, push)
            if self.fixed < len(self.dictionary):
                pull, push = self._gradient_parts(power)
                weights = self.activations[:, free].T
                self.dictionary[free] = stepped(self.dictionary[free], weights @ pull, weights @ push)

    def _gradient_parts(self, power: Floats) -> tuple[Floats, Floats]:
        push = self.model()
        np.reciprocal(push, out=push)
        pull = power * push
        pull *= push
        return pull, push


def normalised(power: Floats) -> tuple[Floats, float]:
    """Return Y as positive float32 with a mean of one, and the mean that it had. The divergence ignores scale."""
    scale = float(power.mean(dtype=np.float64)) or 1.0
    return (power / scale + _POWER_FLOOR).astype(np.float32), scale


def random_atoms(power: Floats, size: int, generator: np.random.Generator) -> Floats:
    """A start for D, (size, F): Y's mean spectrum, with each bin scaled at random."""
    atoms: Floats = power.mean(axis=0) * generator.uniform(0.1, 1.9, (size, power.shape[1]))
    return atoms.astype(power.dtype)


def random_activations(power: Floats, size: int, generator: np.random.Generator) -> Floats:
    """A start for H, (T, size), whose rows each sum to about one."""
    return (generator.uniform(0.1, 1.9, (len(power), size)) / max(size, 1)).astype(power.dtype)


def learn_dictionary(
    power: Floats, size: int, iterations: int = 50, explained: Floats | None = None, seed: int = 0
) -> tuple[Floats, Floats]:
    """Fit Y ≈ H D + explained, from a random start. Return H, (T, size), and D, (size, F), whose rows sum to one."""
    power, scale = normalised(power)
    generator = np.random.default_rng(seed)
    part = None if explained is None else FixedPart((explained / scale).astype(np.float32))
    factors = Factorisation(random_activations(power, size, generator), random_atoms(power, size, generator), 0, part)
    factors.fit(power, iterations)
    sums = factors.dictionary.sum(axis=1)
    return factors.activations * sums * scale, factors.dictionary / sums[:, None]
