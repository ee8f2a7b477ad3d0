"""Holds one block in each way that the census must name, and prints their addresses."""

import atexit
import collections
import ctypes
import functools
import gc
import json
import os
import sys
import threading

import pace

MODE = sys.argv[1]
SIZE = 400_000

if MODE == "forked" and os.fork():
    sys.exit(os.wait()[1] != 0)
bytes(2_000_000)  # a process gets its table after its first MiB
gc.disable()
addresses = collections.defaultdict(list)  # as text, so that the census finds no pointer here


def block(name):
    data = b"x" * SIZE
    addresses[name].append(hex(id(data)))
    return data


class Plain:
    def __init__(self, name):
        self.title = name
        self.photo = block(name)

    def show(self, _):
        if MODE == "frozen":
            gc.freeze()
        blocks = json.dumps({name: [int(address, 16) for address in some] for name, some in addresses.items()})
        print(f'ready {{"pid": {os.getpid()}, "blocks": {blocks}}}', flush=True)
        if MODE != "joining":
            return pace.wait()
        worker = threading.Thread(target=pace.wait)
        worker.start()
        worker.join()


class Slotted:
    __slots__ = ("photo",)


class Registry:
    pass


class Node:
    pass


class Peer:
    pass


class module:
    """Has the name of a built-in type, and none of its fields."""

    __slots__ = ("number",)


def enclose(data):
    def inner():
        return data

    return inner


def produce():
    data = block("generator")
    yield len(data)


async def serve(data):
    return data


def lose_track():
    node = Node()
    node.photo, node.peer = block("garbage"), Peer()
    node.peer.owner = node
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    for _ in range(9):
        for lost in [block("leaked list")], block("leaked bytes"):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
        addresses["malloc"].append(hex(malloc(SIZE)))


def main():
    batch = [block("local")]
    gallery = Plain("shared local")
    for _ in list((None, block("temporary"))):  # noqa: C410 (a literal would be compiled to a tuple)
        [gallery.show(passed) for _ in range(len(batch))]
        break


kept = [block("global")]
passed = [block("parameter")]
closure = enclose(block("closure"))
plain = Plain("attribute")
with_dict = Plain("__dict__")
vars(with_dict)
slotted = Slotted()
slotted.photo = block("__slots__")
Registry.entries = [block("class")]
recent = collections.deque([block("deque")])
latest = collections.deque([block("full deque")], maxlen=1)
by_name = {"key": block("dict")}
cached = functools.lru_cache(maxsize=8)(block)
cached("lru_cache")
per_thread = threading.local()
per_thread.photo = block("thread local")
atexit.register(len, block("atexit"))
generator = produce()
next(generator)
coroutine = serve(block("coroutine"))
sys.modules["impostor"] = module()
sys.modules["impostor"].number = 1
lose_track()
list(map(lambda step: step(), (lambda: block("list(map())"), main)))  # noqa: C417 (the list is a local of C)
coroutine.close()
