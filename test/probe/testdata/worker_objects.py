"""A forked worker keeps small objects from two lines in turn, three of one for each of the other."""

import os
import sys
import time

if os.fork() == 0:
    many, few = [None] * 240_000, [None] * 80_000
    for i in range(len(many)):
        many[i] = str(i).zfill(440)  # many
        if i % 3 == 0:
            few[i // 3] = str(i).zfill(440)  # few
    print("ready", os.getpid(), len(few) * ((sys.getsizeof(few[0]) + 15) // 16 * 16), flush=True)
    while not os.path.exists("done"):
        time.sleep(0.002)
    os._exit(0)
os.wait()
