"""A WSGI app that grows up to a bound, and has threads waiting in the master when the worker is forked.

The worker's threads get the stacks of those, and overwrite what the states that were left behind point to.
"""

import functools
import itertools
import os
import sys
import threading

sys.path.insert(0, os.path.dirname(__file__))

import pace
import workload

kept = []
numbers = itertools.count()


def call_deeply(depth, function):
    if depth:
        return list(map(call_deeply, [depth - 1], [function]))  # through C, so that it uses the thread's own stack
    return function()


def park_thread(depth):
    """Return once it is in a write that never ends. One that waits for the GIL at the fork would hang the worker."""
    reader, writer = os.pipe()
    write = functools.partial(os.write, writer, bytes(2 << 20))
    threading.Thread(target=call_deeply, args=[depth, write], daemon=True).start()
    os.read(reader, 1)


def application(_, start):
    start("200 OK", [("Content-Type", "text/plain")])
    workload.keep(kept, b"x" * pace.PIECE)
    yield b"\n"
    number = next(numbers)
    call_deeply(number % 10, pace.allocate)
    yield b"%d" % number


for depth in range(3):
    park_thread(depth)
