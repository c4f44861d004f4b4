import numpy as np
import pytest
import soundfile

from egonoise_node import stft
from egonoise_node.model import load_model, shipped_network
from egonoise_node.training.examples import SimulatedExamples
from egonoise_node.training.voices import Voices, read_sounds
from selfnoise_common.errors import RecordingError

torch = pytest.importorskip("torch")

from egonoise_node.training import examples, pretraining, trainer  # noqa: E402
from egonoise_node.training.losses import loss  # noqa: E402
from egonoise_node.training.soap import Soap  # noqa: E402
from egonoise_node.training.torch_network import Network, _rectify, synthesise  # noqa: E402
from selfnoise_cli.main import main  # noqa: E402


@pytest.fixture
def speech(tmp_path):
    """A folder with a gliding buzz in syllables, at another rate."""
    time = np.arange(3 * 22050) / 22050
    phase = 2 * np.pi * (150 * time + 4 * np.sin(5 * time))
    buzz = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.maximum(np.sin(20 * time), 0)
    (tmp_path / "speech").mkdir()
    soundfile.write(tmp_path / "speech/buzz.wav", buzz / 4, 22050)
    return tmp_path / "speech"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(trainer, "BATCH", 2)
    monkeypatch.setattr(trainer, "_OPEN_EXAMPLES", 3)
    monkeypatch.setattr(examples, "_FIRST_ROBOTS", 1)


def test_the_fast_relu_has_torchs_gradient():
    values = torch.randn(5, 7, requires_grad=True)
    ours, theirs = (torch.autograd.grad(f(values * 2).exp().sum(), values)[0] for f in (_rectify, torch.relu))
    torch.testing.assert_close(ours, theirs)


def test_synthesis_in_training_inverts_the_analysis():
    sound = np.random.default_rng(0).standard_normal(2560).astype(np.float32)
    joined = synthesise(torch.from_numpy(stft.analyse(sound))[:, None])[0]
    np.testing.assert_allclose(joined, sound[: -stft.HOP], atol=1e-5)


def test_the_loss_ranks_estimates_by_their_noise():
    speech, noise = torch.randn(2, 3, 8000, generator=torch.Generator().manual_seed(0))
    losses = [float(loss(speech + share * noise, speech, torch.full((3,), 1e-4))) for share in (0, 0.1, 0.3, 1)]
    assert losses == sorted(losses)


def test_soap_solves_an_ill_conditioned_problem():
    torch.manual_seed(0)
    inputs = torch.randn(200, 6) * torch.logspace(0, -2, 6) @ torch.linalg.qr(torch.randn(6, 6))[0]
    answer, layer = torch.randn(3, 6) / 2, torch.nn.Linear(6, 3)
    optimiser = Soap(layer.parameters())
    for step in range(400):
        (layer(inputs) - inputs @ answer.T).square().mean().backward()
        optimiser.step(0.05 * (1 - step / 400))
    torch.testing.assert_close(layer.weight, answer, atol=0.05, rtol=0)


@pytest.mark.usefixtures("small_batches")
def test_training_improves_a_new_network(speech):
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), Network()
    example = SimulatedExamples(Voices(read_sounds(speech)), rng)()

    def error():
        return np.mean((trainer.enhance(network, example) - example.speech[: -stft.HOP]) ** 2)

    before, teacher = error(), trainer.Trainer(network, lambda: example, rng)
    for _ in range(25):
        teacher.step(1e-2)
    assert error() < 0.7 * before


@pytest.mark.usefixtures("small_batches")
def test_pretraining_resumes_from_its_checkpoint(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "_VALIDATION_EXAMPLES", 1)
    monkeypatch.setattr(pretraining, "calibrated_share", lambda progress: progress)
    pretraining.pretrain(speech, None, tmp_path / "net", steps=1, resume=False)
    first = load_model(tmp_path / "net").network.layers["mix"]
    pretraining.pretrain(speech, None, tmp_path / "net", steps=2, resume=True)
    model = load_model(tmp_path / "net")
    assert model.provenance["steps"] == 2
    assert 0 < np.abs(model.network.layers["mix"] - first).max() < 0.01


@pytest.mark.usefixtures("small_batches")
def test_speech_makes_a_model_with_its_own_network(speech, tmp_path):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.01, 32000), 8000)
    line = f"audio train {tmp_path}/noise.wav --out {tmp_path}/model --speech {speech} --tuning-steps 5"
    assert main(line.split()) == 0
    tuned = load_model(tmp_path / "model").network.layers["mix"]
    assert 0 < np.abs(tuned - shipped_network().layers["mix"]).max() < 0.01


def test_an_unusable_speech_folder_is_named(tmp_path):
    with pytest.raises(RecordingError, match="holds no"):
        read_sounds(tmp_path)
    (tmp_path / "bad.wav").write_text("not sound")
    with pytest.raises(RecordingError, match=r"bad\.wav"):
        read_sounds(tmp_path)
