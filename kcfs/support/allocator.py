"""Tuning the C library's memory allocator."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, so that each layer's output is not paged in afresh.

    This acts on the whole process, so only the command line asks for it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1  # parameters of mallopt(3)
        mmap_threshold = -3  # parameters of mallopt(3)
        arena_max = -8  # parameters of mallopt(3)
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 28)
        mallopt(arena_max, 1)  # or each thread would keep freed blocks of its own
