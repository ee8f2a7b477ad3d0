"""Write batches to /dev/shm until that fails."""

import itertools
import time

for number in itertools.count():
    with open(f"/dev/shm/batch{number}", "wb") as batch:
        batch.write(b"b" * 2**20)
        time.sleep(0.05)
