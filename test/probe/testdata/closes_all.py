"""Closes every descriptor as a daemon does. Its next file must get the first number, and stay its own."""

import os

import pace

os.closerange(0, 1024)
log = os.open("closed", os.O_CREAT | os.O_WRONLY)
pace.wait()
os._exit(0 if log == 0 and os.fstat(log).st_size == 0 and os.dup(log) == 1 else 1)
