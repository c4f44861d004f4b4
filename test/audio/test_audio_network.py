import numpy as np
import pytest

from egonoise_node import features, stft
from egonoise_node.model import shipped_network
from egonoise_node.network import LAYERS, UNITS, NetworkFilter, NetworkWeights
from egonoise_node.simulation import simulate_robot


@pytest.fixture(scope="module")
def frames():
    spectra = stft.analyse(simulate_robot("arm", 2, seed=1).sound.samples)
    spectra[0] = 0
    noises = np.random.default_rng(0).exponential(1e-4, (len(spectra) - 1, 3, stft.BINS)).astype(np.float32)
    noises[60:80] = 0
    return spectra, noises


def pooled(bins):
    return np.stack([bins[..., c == features.CELL_OF_BIN][..., :4].mean(-1) for c in range(features.CELLS)], -1)


def random_weights():
    rng = np.random.default_rng(1)
    return NetworkWeights({k: rng.normal(0, i**-0.5, (o, i + 1)).astype(np.float32) for k, (o, i) in LAYERS.items()})


@pytest.mark.parametrize("weights", [shipped_network, random_weights])
def test_the_streaming_network_equals_the_trained_one(frames, weights):
    torch = pytest.importorskip("torch")
    from egonoise_node.training.torch_network import Network, apply_filter

    spectra, noises = frames
    network = Network(weights())
    for name, layer in network.weights().layers.items():
        np.testing.assert_array_equal(layer, weights().layers[name])
    inputs = features.describe(spectra, np.ascontiguousarray(pooled(noises)), features.new_memory())
    with torch.no_grad():
        outputs, _ = network(torch.from_numpy(inputs)[:, :, None], torch.zeros(2, 1, UNITS))
        expected = apply_filter(outputs, torch.from_numpy(spectra)[:, None])[:, 0].numpy()

    streaming, filtered, gains = NetworkFilter(weights()), np.zeros_like(expected), np.zeros(stft.BINS, np.float32)
    for spectrum, noise, out in zip(spectra[1:], noises, filtered, strict=True):
        streaming.step(spectrum, noise, out, gains)
    assert np.linalg.norm(filtered - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("gain", [1e-3, 1e3])
def test_features_do_not_depend_on_the_microphones_gain(frames, gain):
    spectra, noises = frames[0], np.ascontiguousarray(pooled(frames[1]))
    scaled = features.describe(spectra * np.float32(gain), noises * np.float32(gain**2), features.new_memory())
    np.testing.assert_allclose(scaled, features.describe(spectra, noises, features.new_memory()), atol=1e-3)


def test_the_blind_floor_finds_steady_noise_under_bursts():
    rng = np.random.default_rng(2)
    bursts = np.repeat(np.arange(400) % 40 >= 30, stft.HOP)
    spectra = stft.analyse(rng.standard_normal(len(bursts)) * np.where(bursts, 10, 1))
    described = features.describe(spectra, np.zeros((399, 3, features.CELLS), np.float32), features.new_memory())
    floor = stft.power(spectra[-100:, 1:128]) / np.exp(described[1, -100:, 1:128] / 0.35)
    assert 0.5 < np.median(floor) < 2.5  # the mean power is 26
