"""Starts and stops tracemalloc while pymalloc's arenas grow, and frees objects across each change."""

import os
import sys
import tracemalloc

COUNT = 40_000

kept = []
for i in range(COUNT):
    kept.append(str(i).zfill(200))  # before
for _ in range(2):
    tracemalloc.start()
    base = tracemalloc.get_traced_memory()[0]
    traced = [str(i).zfill(200) for i in range(COUNT)]
    size = sys.getsizeof(traced) + sum(map(sys.getsizeof, traced))
    seen = tracemalloc.get_traced_memory()[0] - base
    assert abs(seen - size) < size / 100, (seen, size)
    tracemalloc.stop()
    kept.append(traced[::2])
    del traced
for i in range(3 * COUNT):
    kept.append(str(i).zfill(201))  # after
os._exit(0)
