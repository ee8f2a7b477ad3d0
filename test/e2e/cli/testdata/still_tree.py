"""Build a tree with every kind of anonymous and shared memory, print its PIDs, and hold still until stdin closes."""

import mmap
import os
import subprocess
import sys
import tempfile

MIB = 2**20


def dirty(memory, start, end):
    for at in range(start, end, mmap.PAGESIZE):
        memory[at] = 1


def hold(done):
    os.write(done, b".")
    sys.stdin.read()
    os._exit(0)


def main():
    if len(sys.argv) > 1:
        _own = b"s" * 60 * MIB
        hold(int(sys.argv[1]))
    waiting, done = os.pipe()
    pids = [os.getpid(), subprocess.Popen([sys.executable, __file__, str(done)], pass_fds=[done]).pid]
    table = bytearray(b"t") * 160 * MIB
    words = [str(n) * 8 for n in range(400_000)]
    board = mmap.mmap(-1, 64 * MIB)
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        file.truncate(16 * MIB)
        queue = mmap.mmap(file.fileno(), 0)
    dirty(queue, 0, len(queue))
    for worker in range(3):
        pids.append(os.fork())
        if pids[-1] == 0:
            # The workers' parts overlap, and leave some of each untouched.
            dirty(table, worker * 30 * MIB, (worker * 30 + 45) * MIB)
            dirty(board, worker * 12 * MIB, (worker * 12 + 24) * MIB)
            dirty(queue, 0, len(queue))
            sum(map(len, words[: worker * 150_000]))
            _batch = b"b" * 15 * MIB
            hold(done)
    for _ in pids[1:]:
        os.read(waiting, 1)
    print("ready", *pids, flush=True)
    sys.stdin.read()


main()
