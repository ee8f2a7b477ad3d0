"""fits.py KIND: seems to take 400 MiB or more, and needs under 250."""
import gc
import mmap
import multiprocessing
import os
import subprocess
import sys
import time

MIB = 1 << 20


def in_workers(work):
    for _ in range(4):
        if os.fork() == 0:
            work()
            time.sleep(1)
            os._exit(0)
    for _ in range(4):
        assert os.wait()[1] == 0


def forks():
    table = b"t" * (160 * MIB)
    in_workers(lambda: table.count(b"u"))


def shared():
    table = mmap.mmap(-1, 160 * MIB)
    in_workers(lambda: table.find(b"u", 0))


def mapped():
    with open(sys.argv[2], "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        data.find(b"u", 0)
        time.sleep(1)


def reserved():
    space = mmap.mmap(-1, 2000 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    space[0] = 1
    time.sleep(1)


def daemon(count=1, seconds=1):
    table = b"t" * (200 * MIB)
    for _ in range(count):
        if os.fork() == 0:
            if os.fork() == 0:
                time.sleep(seconds)
            os._exit(0)
        os.wait()
        time.sleep(seconds)
    return table


def many_daemons():
    """whymem is bound to see some daemon's parent while that exits."""
    return daemon(80, 0.03)


def brief_workers():
    table = b"t" * (200 * MIB)
    for _ in range(6):
        with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=2) as pool:
            pool.map(time.sleep, [0.01] * 12, 1)
    return table


def brief_forks():
    table = b"t" * (230 * MIB)
    for _ in range(60):
        for _ in range(4):
            if os.fork() == 0:
                os._exit(0)
        for _ in range(4):
            os.wait()
    return table


def commands():
    table = b"t" * (200 * MIB)
    for _ in range(300):
        subprocess.run(["true"], check=True)
    return table


def slow_spawn():
    """Until its exec, which here waits for the pipe, the child lives in its parent's address space."""
    table = b"t" * (200 * MIB)
    os.mkfifo("pipe")
    subprocess.Popen(["sh", "-c", "sleep 1; : >pipe"])
    os.posix_spawnp("true", ["true"], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)])
    return table


def lazily_freed():
    spaces = [mmap.mmap(-1, 10 * MIB, flags=mmap.MAP_PRIVATE) for _ in range(60)]
    for space in spaces:
        space.write(bytes(len(space)))
        space.madvise(mmap.MADV_FREE)
        time.sleep(0.05)


def garbage():
    gc.set_threshold(10**9)
    for _ in range(300):
        cycle = [b"g" * (2 * MIB)]
        cycle.append(cycle)
        time.sleep(0.02)


globals()[sys.argv[1]]()
print("done")
