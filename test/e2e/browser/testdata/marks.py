"""Loads once, then leaks in every step."""
import time

import whymem

with whymem.phase("load"):
    weights = b"w" * 60_000_000
history = []
for _ in range(120):
    with whymem.phase("train"):
        history.append(b"x" * 1_000_000)
    whymem.step()
    time.sleep(0.03)
