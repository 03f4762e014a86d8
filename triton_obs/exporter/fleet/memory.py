"""Keeps a shard's many short-lived threads from each holding on to memory."""

import ctypes
import platform

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Call before any thread starts.

    glibc gives threads up to eight heaps for each core of the node, and what is freed in one is of no use
    to another. Python threads take turns anyway, so one heap costs no time.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
