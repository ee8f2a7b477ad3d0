"""hides.py KIND: takes up to 900 MiB that no process's own RSS shows whole."""
import ctypes
import os
import sys
import threading
import time

MIB = 1 << 20


def copies():
    table = bytearray(b"t") * (180 * MIB)
    for _ in range(4):
        if os.fork() == 0:
            for start in range(0, len(table), MIB):
                table[start : start + MIB] = bytes(MIB)
                time.sleep(0.02)
            time.sleep(5)
            os._exit(0)
    for _ in range(4):
        os.wait()


def left_to_a_fork():
    """The parent frees what it shared, after the sharing was measured, and takes as much again."""
    table = b"t" * (230 * MIB)
    if os.fork() == 0:
        time.sleep(20)
        os._exit(0)
    time.sleep(1)
    del table
    grow(330)


def without_main_thread():
    threading.Thread(target=lambda: (grow(900), os._exit(0))).start()
    ctypes.CDLL(None).pthread_exit(None)


def grow(mebibytes):
    kept = []
    for _ in range(mebibytes):
        kept.append(b"k" * MIB)
        time.sleep(0.005)


def tmpfs():
    file = os.open("/dev/shm", os.O_TMPFILE | os.O_WRONLY)
    for _ in range(900):
        os.write(file, bytes(MIB))
        time.sleep(0.005)


def children():
    script = "import time; held = b'c' * (30 << 20); time.sleep(20)"
    for _ in range(30):
        os.posix_spawn(sys.executable, ["python", "-c", script], os.environ)
        time.sleep(0.15)


globals()[sys.argv[1]]()
print("done")
