"""Leaks into a type and a phase that are named by its argument."""
import sys
import time

import whymem

holder = type("Type" + sys.argv[1], (), {})()
holder.kept = []
with whymem.phase(sys.argv[1]):
    for _ in range(200):
        holder.kept.append(b"x" * 1_000_000)  # </script><script>alert(2)</script>
        time.sleep(0.03)
