"""Reserves 500 ranges and keeps busy. At a line on stdin it opens and fills a part of one."""

import ctypes
import mmap
import select
import sys

SIZE, FILLED = 256 << 20, 64 << 20
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
ranges = [libc.mmap(None, SIZE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0) for _ in range(500)]
print("reserved", flush=True)
while True:
    bytes(1_000_000)
    if select.select([sys.stdin], [], [], 0.002)[0] and sys.stdin.readline():
        libc.mprotect(ctypes.c_void_p(ranges[250]), FILLED, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.memset(ranges[250], 1, FILLED)
