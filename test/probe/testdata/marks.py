"""Keeps 1 MB a step in one phase, half of that in another, and nothing in a third."""

import time

import whymem

kept = []
for _ in range(100):
    with whymem.phase("train"):
        with whymem.phase("load"):
            batch = b"x" * 300_000
        kept.append(b"x" * 1_000_000)
    with whymem.phase("évaluation"):
        kept.append(b"x" * 500_000)
    whymem.step()
    time.sleep(0.04)
