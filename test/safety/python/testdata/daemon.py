"""Leaves a daemon behind, which grows while whymem watches, and in every way once whymem has gone."""

import os
import subprocess
import sys
import threading

import pace

kept = []


def grow(who):
    pieces = [str(number).zfill(250) for number in range(200_000)]
    kept.append(pieces)
    print(who, sum(map(len, pieces)), flush=True)


def detach():
    has_grown, tell = os.pipe()
    if os.fork():
        os.read(has_grown, 1)
        print("started")
        sys.exit()
    os.setsid()
    if os.fork():
        os._exit(0)
    with open("pid", "w") as pid, open("log", "w") as log:
        pid.write(str(os.getpid()))
        for descriptor in range(3):
            os.dup2(log.fileno(), descriptor)
    for step in pace.growth():
        kept.append(b"x" * pace.PIECE)
        if step == 50:  # about when whymem asks for a census
            os.write(tell, b".")
            break
    os.closerange(3, 1024)


if sys.argv[1:]:
    grow("child")
    sys.exit()
detach()
for _ in pace.turns():
    pace.allocate()
thread = threading.Thread(target=grow, args=["thread"])
thread.start()
thread.join()
if os.fork() == 0:
    grow("fork")
    os._exit(0)
os.wait()
subprocess.run([sys.executable, "-B", __file__, "child"], check=True)
grow("itself")
print("descriptors", len(os.listdir("/proc/self/fd")) - 1)
print("ended")
