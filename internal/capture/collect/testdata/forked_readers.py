"""Two forked workers each read 100 MiB of small objects, and so copy them."""

import os
import time

records = [b"%399d" % n for n in range(243_000)]
workers = []
for _ in range(2):
    workers.append(os.fork())
    if workers[-1] == 0:
        for start in range(0, len(records), 4860):
            sum(map(len, records[start : start + 4860]))
            time.sleep(0.1)
        os._exit(0)
for worker in workers:
    os.waitpid(worker, 0)
