"""Reads the first 100 MiB of a mapped file, at an even pace."""

import mmap
import sys
import time

MIB = 1 << 20

with open(sys.argv[1], "rb") as file:
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
for start in range(0, 100 * MIB, 2 * MIB):
    sum(data[start : start + 2 * MIB : mmap.PAGESIZE])
    time.sleep(0.1)
