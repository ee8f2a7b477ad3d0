"""Keeps large blocks, and small objects, at a pace that an emulated CPU can hold."""
import sys
import time


class Store:
    def __init__(self):
        self.blocks = []
        self.rows = []


def main():
    store = Store()
    for step in range(200):
        store.blocks.append(bytes([step]) * (1 << 20))
        store.rows.extend([b"r" * (300 + row % 2) for row in range(1000)])
        time.sleep(0.1)
    print("finished")


main()
sys.exit(7)
