"""How a job keeps time with its test."""

import os
import time

PIECE = 1_000_000


def allocate():
    """Large enough to be sampled, and only then does the probe notice that a census is wanted."""
    bytes(400_000)


def is_done():
    return os.access("done", os.F_OK)


def turns():
    """Go on until the test has had its censuses, and for a few turns in any case."""
    os.write(1, b"ready\n")
    turn = 0
    while turn < 3 or not is_done():
        yield turn
        turn += 1


def growth():
    """The steps of a run that is long enough to be judged. Keeping a PIECE at each makes it a finding."""
    for step in range(100):
        time.sleep(0 if is_done() else 0.035)
        yield step
