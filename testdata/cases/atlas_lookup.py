"""Look up the mean intensity of brain atlas slices for a stream of queries."""
import functools
import random
import time

import numpy as np

QUERIES, SLICES = 600, 2000


@functools.lru_cache(maxsize=220)
def atlas_slice(index):
    return np.full((512, 512), index, dtype=np.float32)


def main():
    rng = random.Random(4)
    total = 0.0
    print(f"answering {QUERIES} queries")
    for _ in range(QUERIES):
        total += float(atlas_slice(rng.randrange(SLICES))[256].mean())
        time.sleep(0.014)
    print(f"mean intensity {total / QUERIES:.1f}")


if __name__ == "__main__":
    main()
