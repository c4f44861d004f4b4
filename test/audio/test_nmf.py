import numpy as np
import pytest
from sklearn.decomposition import non_negative_factorization

from egonoise_node import nmf
from egonoise_node.paper_atoms import HarmonicAtoms


def problem(seed, frames=40, bins=60, size=4):
    generator = np.random.default_rng(seed)
    power = generator.exponential(size=(frames, bins)) * 10 ** generator.uniform(-3, 1, bins)
    return power, generator.uniform(0.1, 1, (frames, size)), generator.uniform(0.1, 1, (size, bins))


def test_divergence_has_its_closed_form_and_ignores_scale():
    power = problem(0)[0]
    assert nmf.divergence(power, power) == 0
    assert nmf.divergence(1e-9 * power, 2e-9 * power) == pytest.approx(np.log(2) - 0.5)


@pytest.mark.parametrize("fixed", [0, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_divergence_never_rises(seed, fixed):
    power, activations, dictionary = (array.astype(np.float32) for array in problem(seed))
    lines = np.random.default_rng(seed).uniform(0, 20, (len(power), 6))
    factors = nmf.Factorisation(activations, dictionary.copy(), fixed, HarmonicAtoms(lines, power.shape[1], 5, 2.0))
    history = []
    for _ in range(100):
        history.append(nmf.divergence(power, factors.model()))
        factors.fit(power, 1)
    assert np.diff(history).max() < 0
    assert history[-1] < 0.8 * history[0]
    np.testing.assert_array_equal(factors.dictionary[:fixed], dictionary[:fixed])


@pytest.mark.parametrize("seed", range(3))
def test_updates_agree_with_scikit_learn_when_there_are_no_motor_atoms(seed):
    power, activations, dictionary = problem(seed)
    expected = non_negative_factorization(
        power, activations.copy(), dictionary.copy(), 4, init="custom", solver="mu", beta_loss=0, tol=0, max_iter=30
    )
    no_atoms = HarmonicAtoms(np.zeros((len(power), 0)), power.shape[1], 15, 2.0)
    factors = nmf.Factorisation(activations, dictionary, part=no_atoms)
    factors.fit(power, 30)
    np.testing.assert_allclose(factors.activations, expected[0], rtol=1e-8)
    np.testing.assert_allclose(factors.dictionary, expected[1], rtol=1e-8)


def test_dictionary_learns_only_what_is_not_explained():
    generator = np.random.default_rng(0)
    atom = generator.uniform(0.1, 1, 50)
    explained = generator.uniform(0, 2e-8, (80, 50))
    power = 1e-8 * np.outer(generator.uniform(0.5, 2, 80), atom) + explained
    activations, dictionary = nmf.learn_dictionary(power, 1, 200, explained)
    np.testing.assert_allclose(dictionary[0], atom / atom.sum(), rtol=1e-2)
    np.testing.assert_allclose(activations @ dictionary + explained, power, rtol=1e-2)


def test_digital_silence_gives_finite_factors():
    assert all(np.isfinite(factor).all() for factor in nmf.learn_dictionary(np.zeros((10, 20)), 3))
