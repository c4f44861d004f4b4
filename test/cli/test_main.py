import signal
import subprocess
import sys
import time

import pytest

from dedrl_denoiser_node.simulation import simulate
from selfnoise_cli.demo.robot import write_imu
from selfnoise_cli.main import COMMANDS, main


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*name.split(), "--help"])
    assert f"usage: selfnoise {name}" in capsys.readouterr().out


@pytest.mark.parametrize("words", [[], ["gyro"], ["gyro", "fly"], ["play"], ["play", "x", "--speed", "fast"]])
def test_wrong_words_get_one_line(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_the_earlier_output_whole(tmp_path, interruption):
    write_imu(tmp_path / "run", simulate("handheld", seconds=200))
    out = tmp_path / "out.bag"
    out.write_text("earlier")
    line = [sys.executable, "-m", "selfnoise_cli", "gyro", "denoise", tmp_path / "run", "--out", out]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob(".selfnoise-*/*")):
            time.sleep(0.005)
        process.send_signal(interruption)
        assert process.stderr.read() == "selfnoise: interrupted\n"
        assert process.wait() in (130, -signal.SIGINT)  # a shell shows both as 130
    assert out.read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"run", "out.bag"}
