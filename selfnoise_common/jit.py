"""The one way that the project compiles a function with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. The other fast-math flags would remove the checks for NaN.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: F) -> F:
    """Compile on first use, and cache on disk: beside the source or, if that is read-only, in the user's cache.

    The cache notices edits only to the file that defines `function`, not to kernels that it calls in other files.
    """
    return cast(F, numba.njit(cache=True, error_model="numpy", fastmath=_FAST_MATH)(function))
