"""Take memory at once, up to an RSS of argv[1] MiB. Hold it until stdin closes, and exit with 7."""

import os
import sys


def resident():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


model = b"m" * max(int(sys.argv[1]) * 2**20 - resident(), 0)
print("ready", os.getpid(), flush=True)
sys.stdin.read()
print("finished", flush=True)
sys.exit(7)
