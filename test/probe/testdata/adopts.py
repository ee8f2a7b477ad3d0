"""A subreaper whose child grows. It would be handed any orphan, and prints how many processes it has reaped."""

import ctypes
import os
import time

PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
child = os.fork()
kept = []
for _ in range(150):
    kept.append(b"x" * 1_000_000)
    time.sleep(0.02)
if child == 0:
    os._exit(0)
reaped = []
try:
    while True:
        reaped.append(os.wait()[0])
except ChildProcessError:
    print("reaped only the child:", reaped == [child])
