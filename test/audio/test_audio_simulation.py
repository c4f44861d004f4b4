import numpy as np
import pytest

from egonoise_node import stft
from egonoise_node.simulation import simulate, simulate_robot


@pytest.mark.parametrize("kind", ["arm", "drone"])
def test_a_seed_is_one_robot_and_a_take_is_one_motion(kind):
    first, again, other = (simulate(kind, 1.5, seed=3, take=take) for take in (0, 0, 1))
    assert len(first.scene.sound.samples) == 24000
    np.testing.assert_array_equal(first.scene.sound.samples, again.scene.sound.samples)
    assert first.ratios == other.ratios
    assert not np.allclose(first.scene.sound.samples, other.scene.sound.samples)


def test_the_truth_accounts_for_the_sound():
    shares = []
    for seed in range(7):
        truth = simulate("drone", 3, seed)
        expected = truth.line_powers.sum(axis=1).mean() + truth.broadband.mean()
        shares.append(expected / truth.scene.sound.samples.var())
    assert 0.7 < np.median(shares) < 1.15


def test_lines_lie_where_the_log_and_the_ratio_put_them():
    truth = simulate("drone", 3, seed=5)
    logged = truth.scene.motors.values[:, 0].mean() / 60 * truth.ratios["rotor1"]
    assert truth.line_frequencies[:, 0].mean() == pytest.approx(logged, rel=0.02)
    power = stft.power(stft.analyse(simulate_robot("drone", 3, seed=5).sound.samples))
    strongest = truth.line_frequencies[:, truth.line_powers.mean(axis=0).argmax()]
    on_line = power[np.arange(len(power)), np.rint(strongest / stft.BIN_WIDTH).astype(int)]
    assert on_line.mean() > 5 * power.mean()
