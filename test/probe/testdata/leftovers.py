"""Waits in join(), so that a census needs a thread of the probe's, and then looks for what is left."""

import os
import threading
import time

import pace

worker = threading.Thread(target=pace.ready)
worker.start()
worker.join()
# A thread that was joined is still listed for a moment. One that stays makes this print its count.
deadline = time.monotonic() + 30
while len(os.listdir("/proc/self/task")) > 1 and time.monotonic() < deadline:
    time.sleep(0.002)
if os.fork() == 0:
    os._exit(0)
os.wait()
descriptors = [number for number in range(256) if os.path.lexists(f"/proc/self/fd/{number}")]
print(f"threads {len(os.listdir('/proc/self/task'))}, descriptors {descriptors}")
