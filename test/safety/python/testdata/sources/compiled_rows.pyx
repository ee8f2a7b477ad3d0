# cython: language_level=3, boundscheck=False, profile=True
"""compiled_rows.py as one would write it for Cython."""

import asyncio

cimport cython


cdef class Row:
    cdef public bytes payload
    cdef public Row peer
    cdef dict __dict__
    cdef object __weakref__

    def __init__(self, payload):
        self.payload = payload

    def tag(self, name, value):
        setattr(self, name, value)


@cython.no_gc
@cython.freelist(8)
cdef class Sealed:
    """Holds an object that the garbage collector cannot see."""
    cdef const unsigned char[::1] payload

    def __init__(self, payload):
        self.payload = payload

    def checksum(self):
        cdef size_t total = 0
        cdef Py_ssize_t place
        with nogil:
            for place in range(0, self.payload.shape[0], 16):
                total += self.payload[place]
        return total


cdef int append_one(list rows, callback, int number) except -1 nogil:
    with gil:
        rows.append(callback(number))
    return number


def process(int count, callback):
    cdef long total = 0
    cdef int number
    cdef list rows = []
    with nogil:
        for number in range(count):
            total += append_one(rows, callback, number)
    return total, len(rows), "batch"


def stream(int count, load):
    def make(number):
        return Row(load(number % count))

    for number in range(count):
        row = make(number)
        yield row


async def arrive(count, load):
    for row in stream(count, load):
        await asyncio.sleep(0)
        yield row


async def fetch(count, load):
    cdef Py_ssize_t size = 0
    async for row in arrive(count, load):
        size += len(row.payload)
    return size


def reject(number, load):
    row = Row(load(number))
    raise ValueError(len(row.payload))
