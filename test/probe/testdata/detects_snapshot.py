"""Looks for every sign of a census's process, while one is stuck in a snapshot."""

import fcntl
import mmap
import os
import runpy
import select
import signal
import socket
import sys

import pace

signals = []
signal.signal(signal.SIGCHLD, lambda *_: signals.append("SIGCHLD"))
reader, writer = os.pipe()
near, far = socket.socketpair()
mappings = []
for name, sharing in ("shared", mmap.MAP_SHARED), ("private", mmap.MAP_PRIVATE):
    with open(name, "w+b") as file:
        file.truncate(mmap.PAGESIZE)
        fcntl.flock(file, fcntl.LOCK_EX)
        mappings.append(mmap.mmap(file.fileno(), 0, sharing))

runpy.run_path(os.path.join(sys.path[0], "bad_type.py"))

os.close(writer)
near.close()
print("pipe ended", select.select([reader], [], [], 0)[0] == [reader])
print("socket ended", select.select([far], [], [], 0)[0] == [far])
for name, mapping in zip(("shared", "private"), mappings):
    mapping.close()
    with open(name) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
try:
    ALL_KINDS = 0x40000000
    print("a child", os.waitpid(-1, os.WNOHANG | ALL_KINDS))
except ChildProcessError:
    print("no child")
print("signals", signals, flush=True)
os.remove("done")
pace.wait()
print("later signals", signals)
