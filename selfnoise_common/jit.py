"""The one way that the project compiles functions with numba."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

# numba imports coverage.py if it can, which takes time, and fails on the version that Ubuntu 24.04's ROS brings.
_hiding = sys.modules.setdefault("coverage", None) is None  # type: ignore[arg-type]
import numba  # noqa: E402
from llvmlite import binding  # noqa: E402
from numba.extending import register_jitable  # noqa: E402

if _hiding:
    del sys.modules["coverage"]

# From 0.45, llvmlite's pass managers inherit an empty destructor ahead of their own, and each kernel leaks a megabyte.
if _dispose := getattr(getattr(binding, "NewPassManager", None), "_dispose", None):
    binding.ModulePassManager._dispose = binding.FunctionPassManager._dispose = _dispose

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. The other fast-math flags would remove the checks for NaN.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


@cache
def _cache_folder(package: str) -> str:
    """Named after all of a package's source, because numba notices no change in what a kernel takes from other files.

    It is empty if the user has no cache that can be written.
    """
    sources = sorted(Path(str(sys.modules[package].__file__)).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in (*sources, Path(__file__)))).hexdigest()[:16]
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "selfnoise", f"{package}-{digest}")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return ""
    return str(folder) if os.access(folder, os.W_OK) else ""


def kernel(function: F) -> F:
    """Compile on first use, and keep the result in the user's cache."""
    folder = _cache_folder(function.__module__.partition(".")[0])
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder  # type: ignore[attr-defined]
    try:
        return cast(F, numba.njit(cache=bool(folder), error_model="numpy", fastmath=_FAST_MATH)(function))
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


def part(function: F) -> F:
    """Compile `function` into the kernel that calls it. It cannot allocate, and Python still calls the original.

    Unlike a kernel, it gets no wrapper and no cache file, and is not compiled anew for each constant argument.
    """
    register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function)
    return function


def specialise(function: F, *arguments: object) -> F:
    """A kernel for arguments of just these types, which it no longer checks on each call."""
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))
