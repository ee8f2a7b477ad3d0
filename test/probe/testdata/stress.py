"""Threads that allocate, fork and spawn at once, and check their results."""

import ctypes
import gc
import mmap
import os
import subprocess
import threading

import pace

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


class Node:
    def __init__(self, number):
        self.payload = bytes([number]) * 200_000
        self.itself = self

    def __del__(self):
        bytes(200_000)


def objects():
    nodes = [Node(number) for number in range(20)]
    names = {str(number): [number] for number in range(3000)}
    gc.collect(0)
    assert [node.payload[-1] for node in nodes] == list(range(20)) and names["2999"] == [2999]
    del nodes
    gc.collect(1)


def native():
    for block in [libc.malloc(150_000) for _ in range(20)]:
        libc.free(block)
    mmap.mmap(-1, 2 << 20).close()


def fork():
    pid = os.fork()
    if pid == 0:
        objects()
        native()
        os._exit(7)
    assert os.waitpid(pid, 0)[1] == 7 << 8


def spawn():
    assert subprocess.check_output(["echo", "child"]) == b"child\n"
    assert subprocess.call(["/bin/sh", "-c", "exit 3"], close_fds=False) == 3


def brief_thread():
    thread = threading.Thread(target=native)
    thread.start()
    thread.join()


def repeat(task):
    task()
    while pace.turn():
        task()


threads = [threading.Thread(target=repeat, args=(task,)) for task in (objects, native, fork, spawn, brief_thread)]
for thread in threads:
    thread.start()
print("ready", flush=True)
for thread in threads:
    thread.join()
print("intact")
