"""Reads the first 100 MiB of a mapped file, at an even pace."""

import mmap
import sys
import time

MIB = 1 << 20

with open(sys.argv[1], "rb") as file:
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
for end in range(2 * MIB, 101 * MIB, 2 * MIB):
    # From the start each time, since a kernel with proactive reclaim drops idle pages within seconds.
    sum(data[: end : mmap.PAGESIZE])
    time.sleep(0.1)
