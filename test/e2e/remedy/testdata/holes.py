"""Frees 100 MB between blocks that stay, forks, and waits in both processes until it has been given back."""

import gc
import os
import sys
import time
import warnings


def resident():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def fragment():
    blocks = [b"x" * 100_000 for _ in range(1000)]
    kept.extend(blocks[::50] + blocks[-1:])
    high = resident()
    del blocks
    while resident() > high - 30e6:
        time.sleep(0.01)


kept = []
warnings.simplefilter("always")
fragment()
frozen = gc.get_freeze_count()
child = os.fork()
fragment()
print("parent" if child else "child", gc.get_freeze_count() > frozen, flush=True)
sys.exit(os.waitpid(child, 0)[1] if child else 0)
