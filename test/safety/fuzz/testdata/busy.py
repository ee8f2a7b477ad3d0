"""Grow in many ways at once. Its recording is the fuzzers' seed: whymem run -o busy.wm -- python3 busy.py"""

import gc
import mmap
import os
import tempfile
import threading
import time

MIB = 2**20
STEPS = 40


def wait():
    _buffer = b"w" * 3 * MIB
    time.sleep(60)


def main():
    gc.disable()
    kept = []
    reader, writer = os.pipe()
    with tempfile.TemporaryFile(dir="/var/tmp") as file:
        for _ in range(STEPS * 3):
            file.write(b"d" * MIB)
        file.flush()
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    for step in range(STEPS):
        kept.append(b"k" * 3 * MIB)
        cycle = [b"c" * 3 * MIB]
        cycle.append(cycle)
        kept.append(mmap.mmap(-1, 3 * MIB))
        kept[-1].write(b"s" * 3 * MIB)
        sum(data[step * 3 * MIB : (step + 1) * 3 * MIB : mmap.PAGESIZE])
        threading.Thread(target=wait, daemon=True).start()
        if step % 4 == 0 and os.fork() == 0:
            _own = b"f" * 12 * MIB
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        time.sleep(0.12)


main()
