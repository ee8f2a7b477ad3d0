"""Grows in the C++ objects of bound_store, and beneath its calls, whether pybind11 or nanobind bound it."""

import gc
from concurrent.futures import ThreadPoolExecutor

import bound_store
import pace
import workload

kept = []


def weigh(number):
    pace.allocate()
    return number + 1


class Numbers(bound_store.Source):
    def read(self, number):
        return weigh(number)


class Job(bound_store.Source):
    """Runs it all beneath a call from C++."""

    def read(self, _):
        workload.run(turn)
        return 0


class LateShelf(bound_store.Shelf):
    def __init__(self):
        pace.allocate()  # the garbage collector knows it already, but it has no C++ object yet
        super().__init__()


def in_thread():
    return bound_store.Column(50_000).sum(), bound_store.drain(Numbers(), 3)


def drop_cycle():
    shelf, record = LateShelf(), bound_store.Record()
    record.shelf, record.sealed = shelf, bound_store.Sealed([bytes(2000)])
    for item in (record, shelf, bound_store.Column(100)):
        shelf.add(item)


def turn(step):
    other = pool.submit(in_thread)
    suspended = iter(bound_store.Column(4))  # it alone keeps the column alive
    record = bound_store.Record()
    record.shelf = bound_store.Shelf()
    record.shelf.add(b"x" * (pace.PIECE + step % 2))
    workload.keep(kept, record)
    drop_cycle()
    called = bound_store.in_native_thread(3, weigh), bound_store.drain(Numbers(), 4)
    gc.collect(1)
    return called, [weigh(value) for value in suspended], other.result()


with ThreadPoolExecutor(1) as pool:
    bound_store.drain(Job(), 1)
# nanobind lists at exit the objects that are left, by their addresses.
kept.clear()
gc.collect()
