"""Makes garbage whose finalizer crashes. It is old, so only the collections of the gc remedy get to it."""

import gc
import os
import signal
import sys
import time


class Buffer:
    def __init__(self):
        self.me, self.data = self, b"x" * 1_000_000

    def __del__(self):
        os.kill(os.getpid(), signal.SIGSEGV)


if sys.argv[1:] == ["by itself"]:
    Buffer().__del__()
for _ in range(300):
    buffer = Buffer()
    gc.collect(1)
    time.sleep(0.01)
os._exit(0)
