"""Each way to install, from a copy of the checkout, followed by the main jobs with the shipped models.

The virtual environments stay in the workspace, so that only the first run downloads anything.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from dedrl_denoiser_node.denoiser import GyroDenoiser
from dedrl_denoiser_node.model import load_model
from dedrl_denoiser_node.simulation import simulate
from egonoise_node import offline
from egonoise_node.simulation import simulate_robot
from selfnoise_cli.demo.robot import write_imu, write_scene
from selfnoise_common.recordings import open_recording

ROOT = Path(__file__).parents[2]
WORKSPACE = Path(os.environ.get("SELFNOISE_WORKSPACE", ""))
PINS = ROOT / "requirements/pins.txt"
pytestmark = pytest.mark.skipif(WORKSPACE.name != "wheels", reason="runs under scripts/test, with no ROS 2 sourced")


def run(venv, folder, *command, status=0):
    """Run a command that can see `venv`, and neither the checkout nor its build."""
    hidden = re.compile("PYTHONPATH|LD_LIBRARY_PATH|.*_PREFIX_PATH|_ROS_WHEELS.*")
    environment = {name: value for name, value in os.environ.items() if not hidden.fullmatch(name)}
    path = [entry for entry in os.environ["PATH"].split(os.pathsep) if not entry.startswith(str(WORKSPACE))]
    environment |= {"PATH": os.pathsep.join([str(venv / "bin"), *path]), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    environment |= dict.fromkeys(("AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH", "VIRTUAL_ENV"), str(venv))
    result = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, timeout=1500
    )
    assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout + result.stderr


def environment(name):
    venv = WORKSPACE / "checks" / name
    if not (venv / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    return venv


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(
        ROOT,
        folder,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "cache", "build", "install", "log", "*.egg-info"),
    )
    identity = ["-c", "user.name=test", "-c", "user.email=test@selfnoise.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(source, folder / "source")
    run(WORKSPACE / "venv", folder, "pip", "wheel", "--no-deps", "--no-build-isolation", "./source")
    return next(folder.glob("selfnoise-*-py3-none-any.whl"))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    write_imu(folder, simulate("handheld", 3, rate=100))
    write_scene(folder, simulate_robot("arm", 3, seed=0))
    return open_recording(folder)


def check_sound(path, recording):
    expected = offline.denoise(recording.scene())
    np.testing.assert_allclose(soundfile.read(path)[0], expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("route", ["wheel", "git"])
@pytest.mark.parametrize("extra", ["", "[train]"], ids=["plain", "train"])
def test_pip(extra, route, source, wheel, recording, tmp_path):
    venv = environment("train" if extra else "plain")
    address = wheel.as_uri() if route == "wheel" else f"git+file://localhost{source}"  # pip 23 wants a host
    run(venv, tmp_path, "pip", "uninstall", "--yes", "selfnoise")
    run(venv, tmp_path, "pip", "install", "--constraint", PINS, f"selfnoise{extra} @ {address}")

    run(venv, tmp_path, "selfnoise", "gyro", "denoise", recording.path, "--model", "tumvi", "--out", "out.csv")
    expected = GyroDenoiser(load_model("tumvi")).process(recording.imu()).attitude
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)[:, 4:], expected, atol=1e-6)
    run(venv, tmp_path, "selfnoise", "audio", "denoise", recording.path, "--out", "out.wav")
    check_sound(tmp_path / "out.wav", recording)
    assert "needs ROS 2" in run(venv, tmp_path, "selfnoise", "play", recording.path, status=1)

    write_imu(tmp_path / "long", simulate("handheld", 40, rate=50))
    training = ["selfnoise", "gyro", "train", "long", "--steps", 4, "--out", "model"]
    said = run(venv, tmp_path, *training, status=0 if extra else 1)
    assert (tmp_path / "model").exists() if extra else "[train]" in said


@pytest.mark.parametrize(("distribution", "options"), [("kilted", ["--symlink-install"]), ("jazzy", [])])
def test_colcon_beside_another_package(distribution, options, source, wheel, recording, tmp_path):
    venv = WORKSPACE / "venv"
    if distribution == "jazzy":
        if sys.version_info >= (3, 13):
            pytest.skip("numpy 1.26 has no wheel for this Python")
        venv = environment("jazzy")
        run(venv, tmp_path, "pip", "install", "--requirement", ROOT / "requirements/jazzy-wheels.txt")
        runpy.run_path(str(ROOT / "scripts/workspace.py"))["repair_include_paths"](venv)
        run(venv, tmp_path, "pip", "install", wheel)  # with nothing to hold numpy back, as on a robot
        run(venv, tmp_path, "pip", "uninstall", "--yes", "selfnoise")
        assert {"numpy==1.26.4", "scipy==1.11.4"} <= set(run(venv, tmp_path, "pip", "freeze").split())
    shutil.copytree(source, tmp_path / "src/selfnoise")
    shutil.copytree(WORKSPACE / "src/base/audio_common_msgs", tmp_path / "src/audio_common_msgs")
    run(venv, tmp_path, "colcon", "build", *options)
    installed = set((tmp_path / "install").rglob("*"))

    demo = 'source install/setup.bash && exec python -m selfnoise_cli.demo "$0" --gyro-model tumvi --out .'
    assert "attitude error" in run(
        venv, tmp_path, "env", "PYTHONDONTWRITEBYTECODE=1", "bash", "-c", demo, recording.path
    )
    check_sound(tmp_path / "after.wav", recording)
    assert set((tmp_path / "install").rglob("*")) == installed, "an install may be read-only"
    assert (tmp_path / "install/selfnoise/share/selfnoise/launch/euroc.launch.py").exists()
