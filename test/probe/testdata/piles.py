"""Piles blocks up and drops them, again and again: as temporaries, or in a cycle that waits for the collector."""

import gc
import sys
import time


def block(mebibytes):
    return b"x" * (mebibytes << 20)


def pile(*sizes):
    return [block(size) for size in sizes]


held = []
for sizes in [[2]] + 24 * [[16, 16, 16]]:
    blocks = pile(*sizes)
    held = held or blocks  # one small block stays, so that the line is never empty
    if sys.argv[1] == "garbage":
        blocks.append(blocks)
        del blocks
    time.sleep(0.14)
    blocks = None
    gc.collect()
    time.sleep(0.14)
