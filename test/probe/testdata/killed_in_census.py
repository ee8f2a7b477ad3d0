"""Keeps more and more, and is killed as soon as a snapshot of it exists. So many references take a while to follow."""

import glob
import os
import signal
import time


def has_snapshot():
    for path in glob.glob("/proc/[0-9]*/stat"):
        try:
            with open(path) as file:
                _, name, _, parent, *_ = file.read().split()
        except (OSError, ValueError):
            continue
        if name == "(whymem-census)" and int(parent) == os.getppid():
            return True
    return False


# In a variable of the job's own they would give the census of variables a snapshot too.
glob.references = [[]] * 15_000_000
kept = []
while len(kept) < 1000 and not has_snapshot():
    kept.append(b"x" * 400_000)
    time.sleep(0.02)
os.kill(os.getpid(), signal.SIGKILL)
