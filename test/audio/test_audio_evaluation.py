import re

import fast_bss_eval.numpy
import numpy as np
import pytest
import soundfile
from scipy import signal

from egonoise_node import evaluation
from egonoise_node.evaluation import EvaluationSettings
from selfnoise_cli.main import main
from selfnoise_common.errors import RecordingError
from selfnoise_common.samples import Scene, Sound


def noise_scene(seconds=2.0, rate=16000):
    samples = np.random.default_rng(0).normal(0, 0.05, round(seconds * rate))
    return Scene(Sound(samples.astype(np.float32), rate), None)


def vowel(seconds=2.0, rate=16000):
    times = np.arange(round(seconds * rate)) / rate
    return 0.2 * signal.sawtooth(2 * np.pi * (120 * times + 10 * times**2)) * np.sin(3 * np.pi * times) ** 2


@pytest.mark.parametrize("snr", [-20, -3, 10, 40])
def test_a_mixture_has_the_ratio_asked_for(snr):
    scene = noise_scene()
    mixture = evaluation.mix(scene, vowel(0.7), snr)
    assert 20 * np.log10(mixture.speech.std() / mixture.noise.std()) == pytest.approx(snr)
    np.testing.assert_allclose(mixture.scene.sound.samples, mixture.speech + mixture.noise, atol=1e-6)
    assert np.array_equal(mixture.noise, scene.sound.samples) == (snr <= 10)


def test_mixtures_start_at_different_utterances_and_take_the_noises_rate():
    tones = [np.sin(2 * np.pi * pitch * np.arange(32000) / 16000) for pitch in (200, 300, 400, 500)]
    made = evaluation.mixtures(noise_scene(1, 44100), tones, 16000, EvaluationSettings(mixtures=2))
    assert [np.abs(np.fft.rfft(mixture.speech)).argmax() for mixture in made] == [200, 400]


@pytest.mark.parametrize("seed", range(2))
def test_bss_eval_agrees_with_an_independent_implementation(seed):
    generator = np.random.default_rng(seed)
    speech, noise, artefacts = signal.lfilter([1], [1, -0.8], generator.normal(size=(3, 16000)))
    estimate = signal.lfilter([1, 0.5, -0.2], [1], speech) + 0.3 * np.roll(noise, 7) + 0.2 * artefacts
    expected = fast_bss_eval.numpy.bss_eval_sources(np.stack([speech, noise]), np.stack([estimate, noise + artefacts]))
    np.testing.assert_allclose(evaluation.bss_eval(speech, noise, estimate), np.array(expected)[:3, 0], atol=1e-4)


def test_si_sdr_and_level_have_their_closed_forms():
    speech, other = np.sin(np.outer([3, 5], np.arange(1000) * 2 * np.pi / 1000))
    assert evaluation.si_sdr(speech, 0.5 * speech + 0.05 * other) == pytest.approx(20)
    assert evaluation.level_change(speech, 0.1 * speech + other) == pytest.approx(-20)


def test_the_mixture_has_no_artefacts_and_silence_scores_worst():
    mixture = evaluation.mix(noise_scene(), vowel(), -3)
    assert evaluation.score(mixture, mixture.scene.sound.samples).sar > 90
    silence = evaluation.score(mixture, np.zeros(len(mixture.speech)))
    assert silence.sdr == silence.si_sdr == silence.level == -evaluation.MAX_DECIBELS


def test_too_little_speech_has_no_estoi():
    speech = np.pad(vowel(0.2), 16000)
    assert np.isnan(evaluation.estoi(speech, speech, 16000))


def test_silence_and_short_noise_are_refused():
    with pytest.raises(RecordingError, match="speech is silent"):
        evaluation.mix(noise_scene(), np.zeros(100), 0)
    with pytest.raises(RecordingError, match="at least 1 s"):
        next(evaluation.mixtures(noise_scene(0.5), [vowel()], 16000, EvaluationSettings()))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "speech").mkdir()
    soundfile.write(tmp_path / "speech/a.flac", vowel(), 16000)
    soundfile.write(tmp_path / "before.wav", noise_scene(rate=22050).sound.samples, 22050)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command_prints_the_scores_of_the_sounds_that_it_writes(folder, command):
    (folder / "evaluation-1").mkdir()
    printed = command("audio", "evaluate", "before.wav", "--speech", "speech", "--snr", "2").stdout
    out = folder / "evaluation-2"
    speech, before, after = (soundfile.read(out / f"{name}.wav")[0] for name in ("speech", "before", "after"))
    row = next(line for line in printed.splitlines() if "SI-SDR" in line)
    figures = [float(figure) for figure in re.findall(r"-?\d+\.\d+", row)]
    assert figures == pytest.approx([evaluation.si_sdr(speech, before), evaluation.si_sdr(speech, after)], abs=0.01)
    assert figures[0] == pytest.approx(2, abs=0.2)
    assert all(name in printed for name in ("SIR", "SAR", "ESTOI"))
    assert (out / "spectrograms.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("out", "cause"), [(".", "part of the recording"), ("speech", "count as speech"), ("before.wav", "not a folder")]
)
def test_the_command_does_not_write_over_its_input(folder, capsys, out, cause):
    assert main(["audio", "evaluate", "before.wav", "--speech", "speech", "--out", out]) == 1
    assert cause in capsys.readouterr().err
