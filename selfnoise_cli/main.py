"""The `selfnoise` command: picks a subcommand, and turns failures into one line."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from selfnoise_common.errors import SelfnoiseError

COMMANDS = {
    "gyro train": "learn an IMU's errors from recordings",
    "gyro denoise": "write a recording's clean rates and attitude",
    "gyro evaluate": "compare raw and denoised attitude with the ground truth",
    "audio train": "learn a robot's sound from a recording of it moving",
    "audio denoise": "write a recording's sound without the motor noise",
    "audio evaluate": "mix a noise recording with speech, and measure the suppression",
    "play": "publish a recording on ROS topics, with /clock",
}
_OPTIONAL_MODULES = {
    "torch": "this needs PyTorch: run pip install '.[train]' in the selfnoise folder",
    "rclpy": "this needs ROS 2: source its setup.bash, or put scripts/env before the command",
}


class Parser(argparse.ArgumentParser):
    """Says what is wrong with the arguments in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"selfnoise: {message} (see {self.prog} --help)\n")


def _choose(words: Sequence[str]) -> str:
    for name in COMMANDS:
        if list(words[: len(name.split())]) == name.split():
            return name
    parser = Parser(
        prog="selfnoise",
        usage="selfnoise COMMAND [--help] ...",
        description="Remove the noise that a robot adds to its own senses.\n\ncommands:\n"
        + "\n".join(f"  {name:16}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.parse_known_args(words)
    return parser.error(f"the command must be one of {', '.join(COMMANDS)}")


def run_command(words: Sequence[str]) -> None:
    name = _choose(words)
    # Only the chosen command is imported, so that none pays for another's libraries.
    command = import_module("selfnoise_cli.commands." + name.replace(" ", "_"))
    parser = Parser(prog=f"selfnoise {name}", description=COMMANDS[name].capitalize() + ".", allow_abbrev=False)
    command.add_arguments(parser)
    command.run(parser.parse_args(words[len(name.split()) :]))


def _fail(message: str, status: int = 1) -> int:
    print("selfnoise:", " ".join(message.splitlines()), file=sys.stderr)
    return status


def guarded(job: Callable[[], None]) -> int:
    """Run a command's work, and return its exit status."""
    # numpy's matrices are small here, and a BLAS pool only spins.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="selfnoise: warning: %(message)s", level=logging.WARNING)
    # Unwinding on SIGTERM as on Ctrl-C removes half-written scratch files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        job()
    except (SelfnoiseError, OSError) as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL_MODULES:
            raise
        return _fail(_OPTIONAL_MODULES[error.name])
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def main(words: Sequence[str] | None = None) -> int:
    return guarded(lambda: run_command(sys.argv[1:] if words is None else words))
