"""Keeps more and more, and is killed as soon as a snapshot of it exists.

Its own data stays too small for a census of variables, which could have a snapshot too.
"""

import glob
import os
import signal
import sys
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


sys.dont_write_bytecode = True
sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
__import__("many_references")
kept = []
while not has_snapshot():
    kept[140:] = [b"x" * 400_000]
    time.sleep(0.02)
os.kill(os.getpid(), signal.SIGKILL)
