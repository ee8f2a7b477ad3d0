"""Keeps 150 MB, and has objects in a page that no fork inherits, as RDMA libraries make them."""

import ctypes
import mmap
import time

rows = [[] for _ in range(10_000)]
page = id(rows[5000]) // mmap.PAGESIZE * mmap.PAGESIZE
assert ctypes.CDLL(None).madvise(ctypes.c_void_p(page), mmap.PAGESIZE, mmap.MADV_DONTFORK) == 0
kept = []
for _ in range(150):
    kept.append(b"x" * 1_000_000)
    time.sleep(0.02)
