"""Start a child in each way there is. Each takes 20 MiB at a line of its own, and holds it until stdin closes."""

import os
import subprocess
import sys


def again(role):
    return [sys.executable, __file__, role]


def hold(_memory):
    sys.stdin.read()
    os._exit(0)


if sys.argv[1:] == ["spawned"]:
    hold(b"s" * 20 * 2**20)
if sys.argv[1:] == ["execed"]:
    hold(b"e" * 20 * 2**20)
if os.fork() == 0:
    hold(b"f" * 20 * 2**20)
if os.fork() == 0:
    if os.fork() == 0:
        os.setsid()
        hold(b"o" * 20 * 2**20)
    os._exit(0)
subprocess.Popen(again("spawned"))
os.execv(sys.executable, again("execed"))
