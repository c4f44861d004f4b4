import numpy as np
import pytest
import soundfile

from egonoise_node.model import load_model
from egonoise_node.offline import denoise
from egonoise_node.simulation import simulate
from selfnoise_cli.main import main
from selfnoise_common.recordings import open_recording


@pytest.fixture(scope="module")
def robot():
    return simulate("drone", 4, seed=5)


@pytest.fixture
def folder(robot, tmp_path, monkeypatch):
    """The working folder, with a recording `robot`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robot").mkdir()
    log = robot.scene.motors
    soundfile.write("robot/audio.wav", robot.scene.sound.samples, 16000, "FLOAT")
    header = ",".join(["time [s]", *(f"{name} [rpm]" for name in log.names)])
    np.savetxt("robot/motors.csv", np.column_stack([log.times, log.values]), delimiter=",", header=header, comments="")
    return tmp_path


def run(line):
    return main(["audio", *line.split()])


@pytest.mark.parametrize("method", ["default", "paper --training-iterations 10", "audio-only --training-iterations 10"])
def test_a_trained_model_removes_noise_as_the_class_does(folder, robot, method):
    assert run(f"train robot --out model --method {method}") == 0
    assert run("denoise robot --model model --out out.wav") == 0
    output = soundfile.read("out.wav", dtype="float32")[0]
    np.testing.assert_allclose(
        output, denoise(open_recording(folder / "robot").scene(), load_model("model")), atol=1e-6
    )
    assert output.std() < 0.7 * robot.scene.sound.samples.std()
    assert (folder / "model.png").exists() == (method == "default")


@pytest.mark.parametrize("method", ["default", "paper"])
def test_ratios_need_no_model(folder, robot, method):
    ratios = " ".join(f"--ratio {name}={ratio}" for name, ratio in robot.ratios.items())
    assert run(f"denoise robot --method {method} {ratios} --out out.wav") == 0
    assert soundfile.read("out.wav")[0].std() < 0.9 * robot.scene.sound.samples.std()


def test_a_mistyped_motor_is_named(folder, caplog):
    assert run("denoise robot --ratio rotor1=1 --ratio typo=2 --out out.wav") == 0
    assert "ratio of typo" in caplog.text.replace("'", "")


@pytest.mark.parametrize(("rate", "subtype"), [(8000, "PCM_U8"), (44100, "PCM_16"), (96000, "PCM_24")])
def test_the_output_has_the_inputs_rate_length_and_format(folder, rate, subtype):
    soundfile.write("in.wav", np.random.default_rng(0).normal(0, 0.1, (rate + 17, 2)), rate, subtype)
    assert run("denoise in.wav --out out.wav") == 0
    info = soundfile.info("out.wav")
    assert (info.samplerate, info.frames, info.subtype, info.channels) == (rate, rate + 17, subtype, 1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("denoise robot --out robot/audio.wav", "part of the recording"),
        ("denoise robot --out out.wav --model robot/motors.csv", "not a safetensors"),
        ("denoise robot --out out.wav --method audio-only", "needs a --model"),
        ("denoise robot --out out.wav --method paper", "needs a model"),
        ("denoise robot --out out.wav --ratio rotor1", "rotor1"),
        ("denoise robot --out out.wav --harmonics 3", "no effect"),
        ("denoise robot --out out.wav --max-attenuation -1", "max_attenuation"),
        ("train robot --out robot/motors.csv", "part of the recording"),
        ("train robot --out nowhere/model", "does not exist"),
        ("train robot --out model --figure plot.txt", "plot.txt"),
        ("train robot --out model --method paper --speech robot", "no effect"),
        ("train robot --out model --tuning-steps 3", "without --speech"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(folder, capsys, line, cause):
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert run(line) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before
