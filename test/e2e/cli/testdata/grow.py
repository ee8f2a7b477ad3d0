"""Keep 2 MiB every 50 ms, up to argv[1] MiB. Then say so, and go on growing slowly until stdin closes."""

import os
import select
import sys
import time

kept = []


def keep(size):
    kept.append(b"k" * size)


began = time.monotonic()
for step in range(int(sys.argv[1]) // 2):
    keep(2 * 2**20)
    time.sleep(max(began + 0.05 * (step + 1) - time.monotonic(), 0))  # a busy machine does not change the rate
print("ready", os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    keep(4096)
