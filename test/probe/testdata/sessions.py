"""Keeps, or does not keep, a record for each user. The keys and values are private."""

import sys
import time

PRIVATE = "2retnuh"[::-1]


class Store:
    def __init__(self):
        self.by_user = {}


def main():
    store = Store()
    for number in range(100):
        user = PRIVATE + str(number if sys.argv[1] == "grow" else 0)
        store.by_user[user] = {PRIVATE: PRIVATE * 150_000}
        time.sleep(0.035)


main()
