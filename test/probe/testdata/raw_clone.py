"""Starts one child with a raw clone and one in the usual way, and prints their pids."""

import ctypes
import os
import signal
import subprocess

SYS_CLONE = {"x86_64": 56, "aarch64": 220}[os.uname().machine]

clone = ctypes.PyDLL(None).syscall(*map(ctypes.c_long, (SYS_CLONE, signal.SIGCHLD, 0, 0, 0, 0)))
if clone == 0:
    os.execv("/bin/sh", ["sh", "-c", ":"])
assert os.waitpid(clone, 0)[1] == 0
with subprocess.Popen(["/bin/sh", "-c", ":"]) as child:
    print(clone, child.pid)
