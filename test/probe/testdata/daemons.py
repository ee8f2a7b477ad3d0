"""Exits while daemon threads allocate without the GIL, deep in their stacks."""

import ctypes
import threading
import zlib

import pace

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


def work(depth):
    if depth:
        work(depth - 1)
    while True:
        libc.free(libc.malloc(500_000))
        zlib.compress(bytes(20_000))


for _ in range(4):
    threading.Thread(target=work, args=(20,), daemon=True).start()
pace.ready()
