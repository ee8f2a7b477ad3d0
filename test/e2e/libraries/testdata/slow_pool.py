"""Fill a pool by 2.5 MiB/s, which is less than a fill in any one tick."""
import mmap
import time

pool = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
pool.madvise(mmap.MADV_NOHUGEPAGE)
row = b"r" * (50 << 10)
for _ in range(900):
    time.sleep(0.02), pool.write(row)  # fills the pool
