import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the repository."""
    folder = os.environ.get("SELFNOISE_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real recordings: set SELFNOISE_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def command():
    """Run `selfnoise` with the given arguments in a process, and return the finished process."""

    def run(*arguments, check=True):
        line = [sys.executable, "-m", "selfnoise_cli", *map(str, arguments)]
        result = subprocess.run(line, capture_output=True, text=True, timeout=600)
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
