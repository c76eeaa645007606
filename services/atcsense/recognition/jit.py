"""Numba decorators with this project's options, which preserve the type of the decorated function."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled to machine code that is cached on disk and releases the GIL."""
    return cast(Function, njit(cache=True, nogil=True)(function))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` compiled for inlining, without reference counting. It must not allocate.

    Use this for code that runs millions of times a second, where reference counting would dominate the run time.
    """
    return cast(Function, njit(cache=True, nogil=True, _nrt=False, forceinline=True)(function))
