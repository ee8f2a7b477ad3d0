"""Allocates only while objects die, so that each census starts among some that are half gone."""

import gc
import sys
import weakref

import pace

# glibc never keeps a block this large, so to read one that was freed is to crash.
UNMAPPED = 40_000_000
born = died = 0


class Mortal:
    def __init__(self):
        global born
        born += 1

    def __del__(self):
        global died
        died += 1
        linger()


def linger(*_):
    pace.allocate()
    for _ in range(3):  # a pending call is served where a loop turns
        pass


def in_locals():
    gone, last = bytes(UNMAPPED), Mortal()  # noqa: F841 (they die in this order)


def in_locals_of_a_failure():
    gone, last = bytes(UNMAPPED), Mortal()  # noqa: F841
    raise KeyError


def in_a_generator():
    gone, last = bytes(UNMAPPED), Mortal()  # noqa: F841
    yield


def in_containers():
    owner = Mortal()
    owner.gone, owner.last = bytes(UNMAPPED), Mortal()
    nested = [Mortal(), {1: bytes(UNMAPPED), 2: Mortal()}, (Mortal(), bytes(UNMAPPED)), owner]
    for _ in range(100):  # so deep that Python puts off freeing the rest
        nested = [nested]


def in_a_collection():
    cycle = Mortal()
    cycle.itself = cycle
    witness = weakref.ref(cycle, linger)
    del cycle
    gc.collect(0)
    assert witness() is None


gc.disable()
gc.callbacks.append(linger)
for _ in pace.turns():
    in_locals()
    in_containers()
    in_a_collection()
    next(in_a_generator())
    list(in_a_generator())
    try:  # noqa: SIM105
        in_locals_of_a_failure()
    except KeyError:
        pass
gc.callbacks.clear()
print("alive", born - died, sys.exc_info())
