"""Leaves 400 MB in cycles that have reached the oldest generation, and prints its peak in MiB."""

import gc
import resource
import sys
import threading
import time

ballast = [[] for _ in range(200_000)]


def serve():
    for _ in range(200):
        cycle = [b"x" * 2_000_000]
        cycle.append(cycle)
        gc.collect(1)
        time.sleep(0.005)


if sys.argv[1:] == ["thread"]:
    worker = threading.Thread(target=serve)
    worker.start()
    worker.join()
else:
    serve()
assert gc.get_freeze_count() < 1000 and any(item is ballast for item in gc.get_objects())
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
