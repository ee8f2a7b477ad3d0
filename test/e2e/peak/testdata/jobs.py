import multiprocessing
import os
import sys
import tempfile
import time


def fill(into):
    for _ in range(40):
        into.append(os.urandom(4 << 20))
        time.sleep(0.01)
    return into


def held_elsewhere():
    raw = fill([])
    sys.modules["os"].kept = raw
    return fill([])


def with_folder():
    raw = fill([tempfile.TemporaryDirectory()])
    folder = raw[0].name
    return fill([]), os.listdir(folder)


def numbers():
    prices = [i * 0.5 for i in range(4_000_000)]
    for _ in range(100):
        bytes(1 << 20)  # only a process that allocates serves a census
        time.sleep(0.02)
    return len(prices)


def one_call():
    return len(os.urandom(2 << 30))  # too large


def brief():
    kept = b"k" * (200 << 20)
    time.sleep(1)  # a census is asked for meanwhile, and the next allocation serves it
    size = len(b"b" * (100 << 20))
    time.sleep(1)
    return size + len(kept)


def work(_):
    kept = fill([])
    time.sleep(2)
    return len(kept)


def workers():
    with multiprocessing.Pool(3) as pool:
        pool.map(work, range(3), 1)


if __name__ == "__main__":
    {"held_elsewhere": held_elsewhere, "with_folder": with_folder, "numbers": numbers, "one_call": one_call,
     "brief": brief, "workers": workers}[sys.argv[1]]()
