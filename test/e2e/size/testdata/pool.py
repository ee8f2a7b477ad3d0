"""Workers with a cache each and a batch in shared memory, beside their parent's table.

usage: pool.py fork|spawn|forkserver WORKERS [LEAKED_MIB_PER_SECOND]
"""

import mmap
import multiprocessing
import os
import sys
import time

MIB = 1 << 20
STEPS, STEP_SECONDS = 20, 0.1


def work(ready, leak):
    cache = bytearray(b"c") * (16 * MIB)
    with open(f"/dev/shm/whymem-size-{os.getpid()}", "w+b") as file:
        os.unlink(file.name)
        file.truncate(4 * MIB)
        batch = mmap.mmap(file.fileno(), 0)
    batch[:] = memoryview(cache)[: 4 * MIB]
    ready.wait()
    leaked, began = [], time.monotonic()
    for _ in range(STEPS * (3 if leak else 1)):
        while len(leaked) < leak * (time.monotonic() - began):
            leaked.append(b"l" * MIB)
        time.sleep(STEP_SECONDS)
    ready.wait()


if __name__ == "__main__":
    context, count = multiprocessing.get_context(sys.argv[1]), int(sys.argv[2])
    table = bytearray(b"t") * (60 * MIB)
    barrier = context.Barrier(max(count, 1))
    workers = [context.Process(target=work, args=(barrier, float((sys.argv[3:] or [0])[0]))) for _ in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    time.sleep(0 if workers else STEPS * STEP_SECONDS)
