"""Each item of a batch takes 4 MiB, beside 40 MiB that are fixed."""
import sys
import time

table = b"t" * (40 << 20)
for _ in range(5):
    batch = [b"x" * (4 << 20) for _ in range(int(sys.argv[1]))]
    time.sleep(0.3)
    del batch
