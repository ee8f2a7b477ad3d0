"""Slows down calls that take memory fast, so that a leak is seen as a slope and does not fill the machine."""

import contextlib
import glob
import os
import time
from time import sleep  # the real one, whatever a test patches later

# At this rate the few seconds that a verdict needs cost some hundred MiB.
BYTES_PER_SECOND = 64 << 20
# Even the largest leak gets ten calls before the first verdict.
MAX_SLEEP = 0.25
# Measuring takes at most a tenth of the time, and is frequent enough for calls that fill gigabytes a second.
COST_FACTOR = 10
MIN_INTERVAL = 0.001


def now() -> float:
    """Unlike time.monotonic, this goes on in a test that freezes time."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""  # its process has ended


def _tree_bytes(pid: int) -> int:
    pages = _read(f"/proc/{pid}/statm").split()
    own = (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0
    children = b" ".join(map(_read, glob.glob(f"/proc/{pid}/task/*/children"))).split()
    return own + sum(_tree_bytes(int(child)) for child in children)


def _rough_bytes() -> int:
    shared = 0
    with contextlib.suppress(OSError):
        usage = os.statvfs("/dev/shm")
        shared = (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    return shared + _tree_bytes(os.getpid())


class Throttle:
    def __init__(self) -> None:
        self._start, self._start_bytes = now(), _rough_bytes()
        self._due = self._last_cost = 0.0

    def wait(self, until: float = 0) -> float:
        """Sleep to keep growth under BYTES_PER_SECOND, and at least to `until`. Return the seconds since the start."""
        elapsed = now() - self._start
        if elapsed >= self._due:
            allowed_at = (_rough_bytes() - self._start_bytes) / BYTES_PER_SECOND
            cost = now() - self._start - elapsed
            # Use the smaller of two costs: one measurement that a heap census delayed must not postpone the next.
            self._due = elapsed + max(COST_FACTOR * min(cost, self._last_cost), MIN_INTERVAL)
            self._last_cost = cost
            if allowed_at > elapsed:
                until, self._due = max(until, min(allowed_at, elapsed + MAX_SLEEP)), 0
        if until > elapsed:
            sleep(until - elapsed)
        return max(until, elapsed)
