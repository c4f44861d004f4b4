from dataclasses import replace

import numpy as np
import pytest
import torch

from dedrl_denoiser_node.network import FRAME_PERIOD, NetworkWeights, advance, memory, start_stream
from dedrl_denoiser_node.simulation import simulate
from dedrl_denoiser_node.training.torch_network import TorchNetwork
from dedrl_denoiser_node.training.tracks import make_tracks
from selfnoise_common.errors import ModelError

ZERO_RATE = np.array([0.003, -0.005, 0.006])


def random_network(frames, reach=0.02):
    torch.manual_seed(0)
    network = TorchNetwork(frames, 0.01, reach)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        network.output_bias[3:] += 4
    return network


def frames_of(imu):
    (track,) = make_tracks([(imu, None)])
    return track, torch.tensor(track.frames() - np.r_[ZERO_RATE, np.zeros(5)], dtype=torch.float32)


def streamed(weights, imu):
    stream, corrections = start_stream(weights), []
    steps = np.diff(imu.stamps, prepend=imu.stamps[0]) * 1e-9
    for step, rate, acceleration in zip(steps, imu.rates, imu.accelerations, strict=True):
        advance(stream, step, rate, acceleration)
        corrections.append(stream[:3].copy())
    return np.array(corrections)


@pytest.fixture(scope="module")
def imu():
    return simulate(seconds=10).imu


@pytest.fixture(scope="module")
def weights(imu):
    return random_network(frames_of(imu)[1]).export(ZERO_RATE)


@pytest.mark.parametrize(("rate", "jitter", "reach"), [(10, 0, 0.02), (83, 0.4, 0.02), (200, 0, 0), (1000, 0.2, 0.02)])
def test_the_stream_equals_torch(rate, jitter, reach):
    imu = simulate(seconds=30, rate=rate).imu
    shifts = np.random.default_rng(0).uniform(-jitter, jitter, len(imu.stamps)) * 1e9 / rate
    imu = replace(imu, stamps=imu.stamps + shifts.astype(np.int64))
    track, frames = frames_of(imu)
    network = random_network(frames, reach)
    expected = network(frames[None])[0].detach().numpy()
    corrections = streamed(network.export(ZERO_RATE), imu)
    assert expected.std(axis=0).min() > 1e-4
    np.testing.assert_allclose(corrections[track.ends], expected, atol=2e-6)
    np.testing.assert_allclose(corrections[track.ends[1:] - 1], expected[:-1], atol=2e-6)


def test_the_layers_see_the_last_256_frames_and_no_later_one():
    frames = torch.randn(1, 400, 8, generator=torch.Generator().manual_seed(0)).abs().requires_grad_()
    random_network(frames[0].detach()).encode(frames)[0, 350].sum().backward()
    assert frames.grad[0].abs().sum(dim=1).nonzero()[[0, -1], 0].tolist() == [95, 350]


def test_the_memory_learns_a_bias_but_not_a_turn_beyond_its_reach(weights):
    alone = replace(weights, output_limit=np.zeros(1), output_weight=0 * weights.output_weight, output_bias=np.ones(6))
    for rate, expected in ([0, 0, 0.004], [0, 0, -0.004]), ([0, 0, 0.021], [0, 0, 0]):
        stream = start_stream(alone)
        for _ in range(200):
            advance(stream, FRAME_PERIOD, ZERO_RATE + rate, np.array([0, 0, 9.8]))
        np.testing.assert_allclose(stream[:3], expected, atol=2e-5)
        assert memory(stream) == tuple(stream[:3])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
def test_a_bad_reading_changes_nothing(weights, imu, bad):
    stream = start_stream(weights)
    advance(stream, 0.25, imu.rates[0], imu.accelerations[0])
    before = stream.copy()
    advance(stream, 0.1, np.array([0, bad, 0]), imu.accelerations[0])
    advance(stream, 0.1, imu.rates[0], np.array([0, 0, bad]))
    advance(stream, np.nan, imu.rates[0], imu.accelerations[0])
    np.testing.assert_array_equal(stream, before)


def test_wild_input_gives_a_bounded_correction(weights):
    stream, random = start_stream(weights), np.random.default_rng(0)
    for _ in range(500):
        advance(stream, 10 ** random.uniform(-4, 9), *random.normal(size=(2, 3)) * 10 ** random.uniform(-3, 5))
        assert np.abs(stream[:3]).max() <= weights.output_limit + weights.memory_reach


def test_no_network_gives_no_correction(imu):
    assert NetworkWeights.from_tensors({"other": np.zeros(3)}) is None
    assert not streamed(None, imu).any()
    assert memory(start_stream(None)) == (0, 0, 0)


def test_damaged_tensors_are_refused_by_name(weights):
    tensors = weights.to_tensors()
    np.testing.assert_array_equal(start_stream(NetworkWeights.from_tensors(tensors)), start_stream(weights))
    for name, tensor in tensors.items():
        others = {key: value for key, value in tensors.items() if key != name}
        for damage in ({}, {name: tensor[1:]}, {name: tensor + 1e7}, {name: tensor.astype(int)}):
            with pytest.raises(ModelError, match=name):
                NetworkWeights.from_tensors(others | damage)
