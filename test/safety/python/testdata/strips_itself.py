"""Replaces PYTHONPATH for a child, then clears its environment and closes every descriptor. All of them grow."""

import os
import subprocess
import sys

import pace

kept = []
if sys.argv[1:]:
    for _ in pace.growth():
        kept.append(b"c" * pace.PIECE)  # its child
    sys.exit(os.environ["PYTHONPATH"] != "elsewhere")

os.environ["PYTHONPATH"] = "elsewhere"
child = subprocess.Popen([sys.executable, __file__, "child"])
os.environ.clear()
print("a child's environment:", subprocess.check_output(["/usr/bin/env"]), flush=True)
os.closerange(0, 1024)
fork = os.fork()
for _ in pace.growth():
    if fork:
        kept.append(b"i" * pace.PIECE)  # itself
    else:
        kept.append(b"f" * pace.PIECE)  # its fork
has_failed = os.open(os.devnull, os.O_RDONLY) != 0 or (fork and (os.waitpid(fork, 0)[1] or child.wait()))
os._exit(bool(has_failed))
