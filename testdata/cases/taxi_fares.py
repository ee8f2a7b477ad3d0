"""Work out the mean fare of the paid trips in each day's taxi records."""
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAYS, TRIPS = 120, 100_000


def read_day(rng):
    return pa.table({"fare": rng.random(TRIPS) * 50 - 5, "km": rng.random(TRIPS) * 20, "tip": rng.random(TRIPS)})


def main():
    rng = np.random.default_rng(3)
    read_day(rng)
    paid_days, means = [], []
    print(f"reading {DAYS} days")
    for _ in range(DAYS):
        trips = read_day(rng)
        paid = trips.filter(pc.greater(trips["fare"], 0))
        paid_days.append(paid)
        means.append(pc.mean(paid["fare"]).as_py())
        time.sleep(0.062)
    print(f"mean fare {np.mean(means):.2f} over {sum(len(day) for day in paid_days)} trips")


if __name__ == "__main__":
    main()
