"""Stack each night's telescope exposures and check their focus."""
import time

import numpy as np

NIGHTS, EXPOSURES = 8, 7


def read_exposure(night, n):
    return np.full((3200, 3200), night + n, dtype=np.float32)


class FocusMonitor:
    def __init__(self):
        self.samples = []

    def check(self, exposure):
        self.samples.append(exposure[1250:1935, 1250:1935].copy())
        return float(self.samples[-1].std())


def reduce_night(night, monitor):
    exposures = []
    for n in range(EXPOSURES):
        exposures.append(read_exposure(night, n))
        monitor.check(exposures[-1])
        time.sleep(0.11)
    return float(np.median([exposure[::64, ::64] for exposure in exposures]))


def main():
    monitor = FocusMonitor()
    levels = []
    print(f"reducing {NIGHTS} nights")
    for night in range(NIGHTS):
        levels.append(reduce_night(night, monitor))
        time.sleep(0.2)
    print(f"mean sky level {np.mean(levels):.1f}")


if __name__ == "__main__":
    main()
