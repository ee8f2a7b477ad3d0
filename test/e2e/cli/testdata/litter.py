"""Leave 2 MiB of garbage every 30 ms, for 4 s."""

import time

for _ in range(130):
    cycle = [b"g" * 2**21]
    cycle.append(cycle)
    time.sleep(0.03)
print("finished")
