import numpy as np
import pytest

from egonoise_node.motors import FrequencyMap
from egonoise_node.paper_atoms import HarmonicAtoms, differenced_speeds, fundamentals
from selfnoise_common.samples import MotorSamples


def test_speed_is_the_difference_of_adjacent_positions():
    stamps, positions = np.array([0, 0.01, 0.03, 0.04]), np.array([0, 0.01, 0.05, 0.02])
    np.testing.assert_allclose(differenced_speeds(stamps, positions, np.array([0.005, 0.02, 0.035])), [1, 2, -3])


def test_a_position_that_wraps_gives_no_spike():
    stamps = np.arange(100) / 100
    wrapped = (3 + 2 * stamps + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose(differenced_speeds(stamps, wrapped, stamps), 2)


@pytest.mark.parametrize(("rate", "readings"), [(10, 1), (100, 6), (1000, 16)])
def test_each_reading_in_a_frame_gives_the_papers_fundamental(rate, readings):
    stamps = np.arange(2 * rate) / rate
    values = np.stack([-1.5 * stamps, np.full(len(stamps), 6000.0)], axis=1)
    motors = MotorSamples(("joint", "rotor"), ("rad", "rpm"), stamps, values)
    maps = {"joint": FrequencyMap.from_ratio(np.pi * 150), "rotor": FrequencyMap.from_ratio(2)}
    logged, after_the_log = fundamentals(motors, maps, np.array([1.0, 9.0]), smooth=False)
    np.testing.assert_allclose(logged, np.repeat([0.5 * 1.5 * 150, 200], readings))
    assert np.isnan(after_the_log).all()


@pytest.mark.parametrize("width", [0.5, 2.0, 9.0])
def test_sparse_atoms_act_as_the_dense_dictionary(width):
    generator = np.random.default_rng(0)
    bins, orders = 64, np.arange(1, 6)
    lines = generator.integers(1, 25 * 32, (8, 3)) / 32
    pull, push = generator.uniform(0.1, 2, (2, len(lines), bins)).astype(np.float32)
    atoms = HarmonicAtoms(lines, bins, len(orders), width)
    before = atoms.power()
    atoms.update(pull, push)
    after = atoms.power()
    for frame, row in enumerate(lines):
        centres = np.array([centre for centre in set(np.outer(row, orders).flat) if centre < bins])
        dense = np.exp(-((np.arange(bins) - centres[:, None]) ** 2) / (2 * width))
        np.testing.assert_allclose(before[frame], dense.sum(axis=0), atol=1e-5)
        np.testing.assert_allclose(
            after[frame], np.sqrt(dense @ pull[frame] / (dense @ push[frame])) @ dense, atol=1e-5
        )
