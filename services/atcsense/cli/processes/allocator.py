"""Tunes glibc's allocator for a process with hundreds of threads."""

import ctypes
import platform

# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_MMAP_THRESHOLD_BYTES = 2**23
_TRIM_THRESHOLD_BYTES = 2**25


def configure_allocator() -> None:
    """Make all threads share one arena, and keep freed memory for reuse. Does nothing with another C library.

    By default threads get separate arenas, and temporary arrays are returned to the OS, so that each new one causes
    page faults.
    """
    libc_name, _ = platform.libc_ver()
    if libc_name != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)
    libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
