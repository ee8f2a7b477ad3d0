"""Lets a job tell the double of NVML what it holds. A device is given by its place in the harness's list of GPUs."""
from __future__ import annotations

import os
import threading
import time
from pathlib import Path

STATE = Path(__file__).parent  # the harness copies this file there
HOST_PID_OFFSET = 5_000_000  # above any real PID
FOREVER = 2**63
PATIENCE = 60


def _tenant(device: int) -> Path:
    return STATE / "tenants" / f"{device}-{os.getpid()}"


def hold(device: int, size: int, busy: bool = False, *, kind: str = "compute", host_pid: int = 0) -> None:
    """Have a context of `size` bytes in all until this process ends. Its `kind` is compute, mps or graphics."""
    path, pid = _tenant(device), os.getpid()
    before = int(path.read_text().split()[5]) if path.exists() else 0
    busy_until = FOREVER if busy else min(before, int(time.time() * 1e6))
    thread = os.readlink("/proc/thread-self").rpartition("/")[2]
    fresh = path.with_name(f".{pid}-{threading.get_ident()}")
    fresh.write_text(f"{pid} {pid} {thread} {host_pid or pid + HOST_PID_OFFSET} {size} {busy_until} {kind}\n")
    fresh.replace(path)


def release(device: int) -> None:
    """Destroy this process's context."""
    _tenant(device).unlink()


def cuda(ordinal: int) -> int:
    """Return the device that is cuda:N to this process, where CUDA_VISIBLE_DEVICES is unset or lists numbers."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return ordinal if visible is None else int(visible.split(",")[ordinal])


def await_readings(count: int = 1) -> None:
    """Wait until whymem has read every device `count` more times, from start to end."""
    deadline = time.monotonic() + PATIENCE
    with (STATE / "calls").open() as calls:
        calls.seek(0, os.SEEK_END)
        listed: list[int] = []
        while not listed or listed.count(min(listed)) <= count:
            if time.monotonic() > deadline:
                raise TimeoutError("whymem does not read the GPUs")
            time.sleep(0.01)
            listed += [int(line.split()[1]) for line in calls.readlines() if line.startswith("listed ")]
