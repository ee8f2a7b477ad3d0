"""A job whose memory behaves as its first argument says. It runs for STEPS steps of 20 ms, or for ever."""
import gc
import os
import sys
import time

import whymem

MIB = 1 << 20


class Request:
    def __init__(self):
        self.body = b"x" * (2 * MIB)
        self.itself = self


def main(kind, steps):
    kept = []
    gc.set_threshold(1_000_000)  # as in a job that makes few objects, and large ones
    print("started", os.getpid(), flush=True)
    while steps != 0:
        if kind == "cycles":
            Request()
        elif kind == "leak":
            kept.append(b"y" * MIB)
        whymem.step()
        time.sleep(0.02)
        steps -= 1


main(sys.argv[1], int(os.environ.get("STEPS", 150)))
