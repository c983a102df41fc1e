"""The one place that says how kernels are compiled."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: sums must come out the same on every machine.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    try:
        # Code in a zip gets a new path with every application, so a cache would never be hit.
        return cast(Function, numba.njit(cache=os.path.isfile(__file__), **_OPTIONS)(function))
    except RuntimeError:  # Numba found no directory that it may write to.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that neither makes nor returns an array.

    It runs faster with no reference counts. Unlike `njit`, `register_jitable` does not compile
    it again for each constant that it is called with.
    """
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a step as part of its one caller. Apart, all that it calls would be linked twice."""
    return cast(Function, numba.njit(inline="always")(function))
