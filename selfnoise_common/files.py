"""Writing output so that a failure or an interruption leaves any earlier file whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from selfnoise_common.errors import SelfnoiseError


def check_destination(path: Path) -> None:
    """Refuse a path that cannot become a file. Long jobs call this before they start."""
    if path.is_dir():
        raise SelfnoiseError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise SelfnoiseError(f"cannot write {path}: the folder {path.parent} does not exist")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move it to `path` if the block ends without an exception."""
    check_destination(path)
    with tempfile.TemporaryDirectory(prefix=".selfnoise-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)
