"""Put something in every part of the probe's table, allocate until stdin has a line, and then wait for its end."""
import mmap
import os
import select
import subprocess
import sys
import threading

shared = os.memfd_create("shared")
os.ftruncate(shared, 1 << 20)
kept = [mmap.mmap(shared, 1 << 20), mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)]
kept += [bytearray(100_000) for _ in range(200)] + [[str(n) for n in range(100_000)]]
del kept[20:150]
threading.Thread(target=lambda: (bytearray(1 << 20), threading.Event().wait()), daemon=True).start()
subprocess.run(["true"], check=True)
try:
    bytearray(1 << 60)
except MemoryError:
    print("filled", flush=True)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    kept[-2] = bytearray(1 << 20)
sys.stdin.read()
