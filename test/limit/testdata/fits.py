"""fits.py KIND: seems to take 600 MiB or more, and needs under 250."""
import gc
import mmap
import os
import sys
import time

MIB = 1 << 20


def in_workers(work):
    for _ in range(4):
        if os.fork() == 0:
            work()
            time.sleep(1)
            os._exit(0)
    for _ in range(4):
        assert os.wait()[1] == 0


def forks():
    table = b"t" * (160 * MIB)
    in_workers(lambda: table.count(b"u"))


def shared():
    table = mmap.mmap(-1, 160 * MIB)
    in_workers(lambda: table.find(b"u", 0))


def mapped():
    with open(sys.argv[2], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        data.find(b"u", 0)
        time.sleep(1)


def reserved():
    space = mmap.mmap(-1, 2000 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    space[0] = 1
    time.sleep(1)


def garbage():
    gc.set_threshold(10**9)
    for _ in range(300):
        cycle = [b"g" * (2 * MIB)]
        cycle.append(cycle)
        time.sleep(0.02)


globals()[sys.argv[1]]()
print("done")
