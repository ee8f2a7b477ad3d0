"""Allocates, forks, loads libraries, sleeps and handles signals until its input is closed, and checks every result."""
import _ctypes
import ctypes
import math
import os
import select
import signal
import sys
import threading
import time
import warnings
import zlib

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]


def allocate():
    data = bytes(range(256)) * 500
    assert zlib.decompress(zlib.compress(data, 1)) == data
    for block in [libc.malloc(size) for size in range(1, 200_000, 9000)]:
        libc.free(block)


def compute(expected=[]):  # noqa: B006
    total = sum(math.sin(number) * 1.5 / (number + 0.25) for number in range(3000))
    expected[:] = expected or [total]
    assert total == expected[0]


def fork():
    child = os.fork()
    if not child:
        os._exit(len(bytearray(1 << 20)) % 251)
    assert os.waitpid(child, 0)[1] >> 8 == (1 << 20) % 251


def load():
    library = ctypes.CDLL(sys.argv[2])
    library.lose(8)
    _ctypes.dlclose(library._handle)


def sleep():
    began = time.monotonic()
    time.sleep(0.003)
    select.poll().poll(2)
    assert not threading.Event().wait(0.002) and time.monotonic() - began >= 0.007


def handle():
    before = len(handled)
    os.kill(os.getpid(), signal.SIGUSR1)
    while len(handled) == before:
        time.sleep(0.001)


def repeat(*chores):
    while not select.select([0], [], [], 0)[0]:
        for chore in chores:
            chore()


handled = []
signal.signal(signal.SIGUSR1, lambda *_: handled.append(None))
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
chores = [allocate, fork, load, sleep]
threads = [threading.Thread(target=repeat, args=[chore]) for chore in chores if sys.argv[1] == "threads"]
for thread in threads:
    thread.start()
print("ready", os.getpid(), flush=True)
repeat(compute, handle, *([] if threads else chores))
for thread in threads:
    thread.join()
signal.setitimer(signal.ITIMER_REAL, 0)
assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
print("done")
