"""How a job waits for its test."""

import os
import time


def turn():
    """Allocate, since only then does the probe notice a request. Creates nothing that the collector tracks."""
    bytes(300_000)
    time.sleep(0.002)
    return not os.access("done", os.F_OK)


def wait():
    while turn():
        pass


def ready():
    print("ready", flush=True)
    wait()
