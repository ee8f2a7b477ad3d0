"""Jobs to attach to. Each prints "ready" and its PIDs, and runs until its stdin closes."""

import mmap
import os
import signal
import sys
import threading
import time

MIB = 2**20


def ready(*pids):
    print("ready", os.getpid(), *pids, flush=True)


def dirty(memory, start, end):
    for at in range(start, end, mmap.PAGESIZE):
        memory[at] = 1


def in_background(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def fork(work):
    pid = os.fork()
    if pid == 0:
        work()
        sys.stdin.read()
        os._exit(0)
    return pid


def await_attach():
    os.read(0, 1)


def grow():
    kept = []
    while len(kept) < 400:
        kept.append(b"x" * MIB)
        time.sleep(0.04)
    time.sleep(600)


def level():
    _held = b"x" * 60 * MIB
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, lambda got, _: print("signal", got, flush=True))
    ready()
    sys.stdin.read()


def leak():
    in_background(grow)
    ready()
    sys.stdin.read()


def thread():
    ready(in_background(lambda: time.sleep(600)).native_id)
    sys.stdin.read()


def zombie():
    child = fork(lambda: os._exit(0))
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    ready(child)
    sys.stdin.read()


def drifted():
    """Parent and forks have each changed since the fork, so that no RSS says what they share."""
    waiting, done = os.pipe()
    table, dropped = bytearray(b"t") * 120 * MIB, bytearray(b"d") * 100 * MIB
    board = mmap.mmap(-1, 40 * MIB)
    held = []

    def work(worker):
        dirty(table, worker * 20 * MIB, (worker * 20 + 30) * MIB)
        dirty(board, worker * 10 * MIB, (worker * 10 + 20) * MIB)
        held.append(b"b" * 25 * MIB * worker)
        os.write(done, b".")

    pids = [fork(lambda worker=worker: work(worker)) for worker in range(3)]
    for _ in pids:
        os.read(waiting, 1)
    dropped.clear()
    held.append(b"p" * 30 * MIB)
    ready(*pids)
    sys.stdin.read()


def copying():
    table = bytearray(b"t") * 160 * MIB

    def walk():
        await_attach()
        for at in range(160):
            dirty(table, at * MIB, (at + 1) * MIB)
            time.sleep(0.025)
        print("done", flush=True)

    ready(fork(walk))
    os.wait()


def orphan():
    """The target starts a child once it is watched, and leaves it when told to."""
    ready()
    await_attach()
    leaving, staying = os.pipe()

    def outlive():
        os.close(staying)
        os.read(leaving, 1)
        in_background(grow)

    print("child", fork(outlive), flush=True)
    await_attach()


def gpu():
    import fake_gpu

    fake_gpu.hold(fake_gpu.cuda(0), 3072 * MIB, busy=True)
    ready()
    sys.stdin.read()


globals()[sys.argv[1]]()
