"""Reads all that a census might disturb, waits while one runs, and reads it again."""

import array
import ctypes
import gc
import json
import os
import sys
import weakref

import pace

ran = []


class Resource:
    def __init__(self):
        self.payload = bytes(400_000)

    def __del__(self):
        ran.append("finalizer")


def header(address):
    """From 3.11 the two words before the collector's own point at the __dict__, once there is one."""
    before = ctypes.string_at(address - 32, 16) if sys.version_info >= (3, 11) else b""
    return before + ctypes.string_at(address, Resource.__basicsize__)


def read_numbers(into):
    """Into an array, so that reading leaves no object behind."""
    into[0] = sys.getallocatedblocks()
    into[1], into[2], into[3] = gc.get_count()
    for i in places:
        into[4 + i] = counts[i].value


def wait(turns):
    while pace.turn() and turns != 1:
        turns = turns and turns - 1


def watch(message, turns):
    stats, headers = repr(gc.get_stats()), b"".join(map(header, instances))
    for _ in range(100):  # until the free lists and the interpreter's caches have settled
        read_numbers(before)
    read_numbers(before)
    os.write(1, message)
    wait(turns)
    read_numbers(after)
    changed = [(name, a, b) for name, a, b in zip(names, before, after) if a != b]
    changed += ["statistics"] * (repr(gc.get_stats()) != stats)
    return changed + ["__dict__"] * (b"".join(map(header, instances)) != headers)


gc.collect()
gc.disable()
live, dead = Resource(), Resource()
dead.itself = dead
witness = weakref.ref(dead, lambda _: ran.append("callback"))
instances = [id(live), id(dead)]
watched = {
    "live": id(live),
    "its payload": id(live.payload),
    "garbage": id(dead),
    "the garbage's payload": id(dead.payload),
    "their class": id(Resource),
    "an attribute's name": id("itself"),
    "the globals": id(globals()),
}
blocks = {"live": [id(live.payload)], "garbage": [id(dead.payload)]}
del dead
names = ["allocated blocks", "young", "middle", "old", *watched]
counts = [ctypes.c_ssize_t.from_address(address) for address in watched.values()]
places = range(len(counts))
before, after = array.array("q", [0] * len(names)), array.array("q", [0] * len(names))

watch(b"", turns=30)  # a warm-up, since Python allocates on a function's first calls
changed = watch(f"ready {json.dumps({'pid': os.getpid(), 'blocks': blocks})}\n".encode(), turns=0)
print("changed", changed)
print("ran", ran)
gc.collect()
print("then", ran)
