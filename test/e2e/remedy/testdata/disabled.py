"""Makes 200 MB of garbage with the collector disabled, and prints how many finalizers have run."""

import gc
import time

finalized = []


class Buffer:
    def __init__(self):
        self.me, self.data = self, b"x" * 1_000_000

    def __del__(self):
        finalized.append(None)


gc.disable()
for _ in range(200):
    Buffer()
    time.sleep(0.005)
print(len(finalized))
