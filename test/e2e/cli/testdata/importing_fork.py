"""A fork imports the library `tables`, and says how much anonymous memory that took."""
import os
import sys


def anonymous():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))


if os.fork() == 0:
    before = anonymous()
    import tables  # noqa: F401

    print("ready", anonymous() - before, flush=True)
    sys.stdin.read()
else:
    os.wait()
