"""Leaks 25 MiB a second, up to 1 GiB, until its input is closed."""
import os
import select
import sys

KEPT = []
print("ready", os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    if len(KEPT) < 2048:
        KEPT.append(os.urandom(512) * 1024)
