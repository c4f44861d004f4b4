"""Running the installed nodes and the player as processes of their own."""

import json
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ament_index_python.packages import get_package_prefix

from selfnoise_common.settings import Value

_GRACE = 15  # s


def command_line(
    executable: str, namespace: str, parameters: Mapping[str, Value] | None = None, arguments: Sequence[str | Path] = ()
) -> list[str]:
    """Run one of the package's executables with all its topics, /clock too, inside `namespace`."""
    line = [Path(get_package_prefix("selfnoise"), "lib", "selfnoise", executable), *arguments, "--ros-args"]
    for rule in (f"__ns:={namespace}", *(f"/{topic}:={namespace}/{topic}" for topic in ("clock", "diagnostics", "tf"))):
        line += ["-r", rule]
    for name, value in (parameters or {}).items():
        line += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return [str(word) for word in line]


@contextmanager
def running(line: Sequence[str], log: IO[Any] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a process, and end it afterwards as Ctrl-C would."""
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_GRACE)
            except subprocess.TimeoutExpired:
                process.kill()
