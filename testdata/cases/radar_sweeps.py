"""Stage radar sweeps on fast scratch space, and pass each volume to a worker that measures its rainfall."""
import multiprocessing
import tempfile
import time
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np

VOLUMES, SWEEPS, SHAPE = 9, 6, (1440, 1800)


def rainfall(name):
    block = SharedMemory(name)
    total = float(np.ndarray((SWEEPS, *SHAPE), np.float32, block.buf)[:, ::8].mean())
    time.sleep(0.25)
    block.close()
    return total


def process_volume(pool, staging, volume):
    paths = [staging / f"volume_{volume}_sweep_{n}.raw" for n in range(SWEEPS)]
    for n, path in enumerate(paths):
        np.full(SHAPE, volume + n, dtype=np.float32).tofile(path)
        time.sleep(0.08)
    size = paths[0].stat().st_size
    block = SharedMemory(create=True, size=SWEEPS * size)
    try:
        for n, path in enumerate(paths):
            block.buf[n * size:(n + 1) * size] = path.read_bytes()
        return pool.apply(rainfall, (block.name,))
    finally:
        block.close()
        block.unlink()
        for path in paths:
            path.unlink()


def main():
    resource_tracker.ensure_running()
    pool = multiprocessing.get_context("fork").Pool(1)
    with pool, tempfile.TemporaryDirectory(prefix="radar_", dir="/dev/shm") as staging:
        total = 0.0
        print(f"processing {VOLUMES} volumes")
        for volume in range(VOLUMES):
            total += process_volume(pool, Path(staging), volume)
            time.sleep(0.1)
        print(f"total rainfall {total:.1f}")


if __name__ == "__main__":
    main()
