"""Accumulates blocks and drops them, again and again: as temporaries, or in a cycle that waits for the collector."""

import gc
import sys
import time

held = None
for _ in range(24):
    blocks = [b"x" * (mebibytes << 20) for mebibytes in (2, 12, 12, 12)]
    held = blocks[0]  # so that the line is never empty
    if sys.argv[1] == "garbage":
        blocks.append(blocks)
        del blocks
    time.sleep(0.14)
    blocks = None
    gc.collect()
    time.sleep(0.14)
