"""Forks as soon as its only other thread has gone. That thread's last allocation starts one of the probe's."""

import os
import sys
import threading
import time

import pace

# Longer than the probe waits for the main thread to serve a census.
UNSERVED_SECONDS = 0.16


def work():
    time.sleep(0.01)  # for the main thread to begin its wait
    pace.allocate()
    time.sleep(UNSERVED_SECONDS)
    pace.allocate()


def forks_alone():
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()
    # Without whymem too, a thread that was joined is counted for a moment. This wait keeps the GIL.
    while is_listed(worker.native_id):
        pass
    if os.fork() == 0:
        os._exit(0)
    os.wait()


def is_listed(thread):
    try:
        os.getpriority(os.PRIO_PROCESS, thread)
    except ProcessLookupError:
        return False
    return True


# With one core, and no turns taken at the GIL, a thread that was just started is still waiting at the fork.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
sys.setswitchinterval(1)
for _ in pace.turns():
    forks_alone()
    for _ in range(20):
        pace.allocate()
print("ended")
