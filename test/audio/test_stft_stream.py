import numpy as np
import pytest
from scipy import signal

from egonoise_node import stft
from egonoise_node.stft_stream import FrameStream

RATES = [4100, 8000, 11025, 16000, 22050, 44100, 48000, 96000]


def test_spectra_agree_with_scipy():
    sound = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    padded = np.concatenate([np.zeros(stft.FRAME - stft.HOP), sound])
    window = stft.ANALYSIS_WINDOW
    expected = signal.stft(padded, window=window, nperseg=1024, noverlap=768, boundary=None, padded=False)[2].T
    np.testing.assert_allclose(stft.analyse(sound), expected * window.sum(), atol=1e-4)


def test_a_stream_gives_the_same_frames_without_the_offset():
    hops = np.random.default_rng(0).standard_normal((20, stft.HOP)).astype(np.float32)
    sound = (hops - hops.mean(axis=1, keepdims=True)).ravel()
    streamed = [spectrum for _, spectrum in FrameStream(stft.RATE).frames(sound + 0.3)]
    np.testing.assert_allclose(streamed, stft.analyse(sound), atol=1e-4)


@pytest.mark.parametrize("rate", RATES)
def test_unchanged_frames_join_into_the_input(rate):
    sound, stream = np.random.default_rng(rate).standard_normal(rate // 4).astype(np.float32), FrameStream(rate)
    joined = np.concatenate([stream.join(spectrum) for _, spectrum in stream.frames(sound)])
    assert len(joined) > len(sound) - 2 * stream.hop
    np.testing.assert_allclose(joined, sound[: len(joined)], atol=1e-5)


@pytest.mark.parametrize("rate", RATES)
def test_a_tone_has_the_same_bin_and_power_at_every_rate(rate):
    tone = np.sin(2 * np.pi * 500 * np.arange(rate // 4) / rate).astype(np.float32)
    *_, (_, spectrum) = FrameStream(rate).frames(tone)
    power = stft.power(spectrum)
    assert power.argmax() == 32
    assert power.sum() == pytest.approx(stft.FRAME / 4, rel=0.01)  # Parseval, for a mean square of 1/2
