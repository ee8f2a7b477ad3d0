"""allocator.py FILE: says which allocator counts its blocks, after threads, garbage, a mapped file and a fork."""
import ctypes
import mmap
import os
import sys
import threading

MIB = 1 << 20
process = ctypes.CDLL(None)


def counted():
    """Returns the allocator's name, and the bytes that it has handed out."""
    total, size = ctypes.c_size_t(), ctypes.c_size_t(8)
    if hasattr(process, "mallctl"):
        process.mallctl(b"thread.allocated", ctypes.byref(total), ctypes.byref(size), None, ctypes.c_size_t(0))
        return "jemalloc", total.value
    process.MallocExtension_GetNumericProperty(b"generic.current_allocated_bytes", ctypes.byref(total))
    return "tcmalloc", total.value


def churn():
    for _ in range(20):
        cycle = [bytearray(MIB)]
        cycle.append(cycle)


with open(sys.argv[1], "rb") as file:
    data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
threads = [threading.Thread(target=churn) for _ in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
is_child = os.fork() == 0
assert is_child or os.wait()[1] == 0
assert data.find(b"x", 0) < 0
before = counted()[1]
block = bytes(256 * MIB)  # more than all the garbage that may be freed meanwhile
name, after = counted()
print("child" if is_child else "parent", name if after - before >= 128 * MIB else "unused")
