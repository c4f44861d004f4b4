"""Where the benchmarks find their recordings and keep their finished results."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from selfnoise_common.files import replacing

CACHE = Path(__file__).parent / "cache"


def data_folder(name: str) -> Path:
    folder = os.environ.get("SELFNOISE_DATA", "")
    if not folder or not Path(folder, name).is_dir():
        raise SystemExit(f"set SELFNOISE_DATA to the folder that holds {name}/")
    return Path(folder, name)


def fingerprint(paths: Iterable[Path]) -> str:
    """A digest of the files that a result depends on, so that no stale result is reported."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:12]


def cached(key: str, measure: Callable[[], Any]) -> Any:
    """Return the JSON result stored under `key`, measuring it first if there is none."""
    path = CACHE / f"{key}.json"
    if not path.exists():
        result = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(result))
    return json.loads(path.read_text())
