"""Fork two workers for each of three epochs. Each reads a list of 150 MiB, and so copies it."""
import multiprocessing
import time

rows = [str(i) * 8 for i in range(1_500_000)]  # the data


def read():
    for start in range(0, len(rows), 50_000):
        sum(map(len, rows[start:start + 50_000]))
        time.sleep(0.08)


for _ in range(3):
    workers = [multiprocessing.get_context("fork").Process(target=read) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    time.sleep(0.3)
