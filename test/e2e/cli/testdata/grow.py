"""Keep 2 MiB every 50 ms, up to argv[1] MiB. Then say so, and go on growing slowly until stdin closes."""

import os
import select
import sys
import time

kept = []


def keep(size):
    kept.append(b"k" * size)


for _ in range(int(sys.argv[1]) // 2):
    keep(2 * 2**20)
    time.sleep(0.05)
print("ready", os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    keep(4096)
