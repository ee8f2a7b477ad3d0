"""Find the highest point along each leg of a long flight path."""
import functools
import multiprocessing
import time

import numpy as np

LEGS = 240


@functools.cache
def elevation(tile):
    return np.random.default_rng(tile).random((512, 512), dtype=np.float32)


def highest_point(leg):
    time.sleep(0.1)
    return max(float(elevation(leg).diagonal().max()), float(elevation(leg)[0].max()))


def main():
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        heights = pool.imap(highest_point, range(LEGS))
        first = next(heights)
        print(f"profiling {LEGS} legs")
        print(f"highest point {max(first, *heights):.4f}")


if __name__ == "__main__":
    main()
