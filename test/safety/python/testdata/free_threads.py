"""Threads that allocate at once, while one more starts children. Importing the wrong thing would turn the GIL on."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pace

kept = []


def keep(number):
    for _ in pace.growth():
        kept.append(b"x" * (pace.PIECE // 4))
        pace.allocate()
    return sum(len(str(each)) for each in range(100_000 * number))


def start_children():
    return [subprocess.check_output([sys.executable, "-c", "print(1)"]) for _ in range(5)]


with ThreadPoolExecutor(5) as pool:
    children = pool.submit(start_children)
    print(list(pool.map(keep, range(4))), children.result(), len(kept))
assert not sys._is_gil_enabled()
