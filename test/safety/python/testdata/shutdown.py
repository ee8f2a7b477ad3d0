"""Allocates at each stage of the interpreter's end, beside daemon threads that do so without the GIL."""

import atexit
import os
import sys
import threading
import zlib

import pace


class LastWords:
    def __init__(self, stage):
        self.stage = stage

    def __del__(self, write=os.write, make=bytes):
        for _ in (1,) * 50:
            make(400_000)
        write(1, self.stage + b"\n")


def work(depth):
    if depth:
        work(depth - 1)
    while True:
        zlib.compress(bytes(20_000))


for _ in range(2):
    threading.Thread(target=work, args=(20,), daemon=True).start()
for _ in pace.turns():
    pace.allocate()
if sys.argv[1] == "cleared":
    atexit._clear()
atexit.register(LastWords, b"exit handler")
sys.last_words = LastWords(b"sys")
cycle = LastWords(b"garbage")
cycle.itself = cycle
del cycle
