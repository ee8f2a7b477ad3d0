"""Two forks read a list of 120 MiB, and so each copies its pages."""
import os
import sys
import time

rows = [bytes(470) + bytes([row % 256]) for row in range(240_000)]
for _ in range(2):
    if os.fork() == 0:
        for start in range(0, len(rows), 2400):
            sum(len(row) for row in rows[start:start + 2400])
            time.sleep(0.2)
        os._exit(0)
os.wait()
os.wait()
print("finished")
sys.exit(7)
