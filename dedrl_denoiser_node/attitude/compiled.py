"""How the parts of the per-sample loop are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# numba's cache notices an edit only to a kernel's own file, or to its arguments' types. So one type bears this name.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "network.py"]
SOURCE_NAME = f"source_{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCES))}"


def part(function: F) -> F:
    """Compile `function` into the kernel that calls it. It cannot allocate, and Python still calls the original.

    Unlike a kernel, it gets no wrapper and no cache file, and is not compiled anew for each constant argument.
    """
    register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    return function
