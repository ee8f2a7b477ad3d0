"""Jobs that run without whymem, until their input is closed."""
import _thread
import collections
import ctypes
import os
import select
import struct
import subprocess
import sys
import threading
import time

MIB = 1 << 20
kept = []


def is_over(seconds):
    return bool(select.select([0], [], [], seconds)[0])


def ready():
    print("ready", os.getpid(), flush=True)


def grow():
    while not is_over(0.02):
        if len(kept) < 3000:
            kept.append(b"x" * (MIB // 4))  # leaks


def graph():
    global total
    import torch
    weight, total = torch.ones(1, requires_grad=True), 0
    for _ in range(100):
        total = total + (weight * torch.ones(MIB // 4)).sum()
    ready()
    grow()


def leak():
    global catalogue
    _thread.get_ident = lambda: 1  # as gevent does
    catalogue = {number: str(number) * 40 for number in range(200_000)}
    ready()
    grow()


def joined():
    worker = threading.Thread(target=grow)
    worker.start()
    ready()
    worker.join()


def cache():
    recent = collections.deque((b"x" * 50_000 for _ in range(6000)), maxlen=6000)
    ready()
    while not is_over(0.01):
        recent.extend(b"y" * 50_000 for _ in range(4))


def later():
    """Loads a library and starts a program, once told to."""
    ready()
    while not is_over(0.01):
        bytearray(MIB)
    os.read(0, 1)
    child = subprocess.Popen([sys.executable, __file__, "joined"])
    library = ctypes.CDLL(sys.argv[2])
    for _ in range(3000):
        if is_over(0.02):
            break
        library.lose(MIB // 4)  # is lost
    child.wait()


def idle():
    ready()
    os.read(0, 1)
    time.sleep(0.01)
    with open("/proc/self/maps") as maps:
        print("woke", "whymem-probe" in maps.read(), flush=True)
    os.read(0, 1)


def filtered():
    """Has a seccomp filter that kills it for one system call."""
    load_number, if_equal, give, kill, allow = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (if_equal, 0, 1, int(sys.argv[2])), (give, 0, 0, kill), (give, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, set_seccomp, with_filter = 38, 22, 2
    prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(no_new_privileges, number(1), number(0), number(0), number(0)) == 0
    assert prctl(set_seccomp, number(with_filter), struct.pack("HP", len(steps), ctypes.addressof(program))) == 0
    ready()
    grow()


globals()[sys.argv[1]]()
