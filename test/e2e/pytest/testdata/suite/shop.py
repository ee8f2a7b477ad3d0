"""The code under test."""

import ctypes
import functools

MIB = 1 << 20
PAGES = {}
AUDIT = []


def render(page):
    PAGES[page] = b"x" * (4 * MIB)  # the unbounded cache
    return len(PAGES[page])


def audit(event):
    AUDIT.append(b"e" * 50_000 + str(event).encode())  # the slow leak


@functools.lru_cache(maxsize=2)
def thumbnail(number):
    return bytes([number]) * (6 * MIB)


def decode():
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = libc.malloc(12 * MIB)  # the native leak
    ctypes.memset(block, 1, 12 * MIB)


class Service:
    def __init__(self):
        self.model = b"m" * (48 * MIB)
        self.history = []

    def handle(self):
        self.history.append(b"h" * (3 * MIB))  # the service's history
