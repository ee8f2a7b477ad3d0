"""Leaks in each way that the probe must find a line for. It stands alone, so that it runs with -I."""

early = bytes(3_000_000)  # first


def in_main(kept):
    for _ in range(10):
        kept.append(bytes(1_000_000))  # main
        bytes(2_000_000)  # freed


def in_thread(kept):
    for _ in range(8):
        kept.append(bytes(1_000_000))  # thread


def without_gil(malloc):
    for _ in range(6):
        malloc(1_000_000)  # ctypes


def small_objects(count):
    names = [None] * count
    for i in range(count):
        if i % 8 == 0:
            str(i).zfill(300)  # churn
        names[i] = str(i).zfill(440)  # small
    return names


def main():
    import ctypes
    import os
    import sys
    import threading
    import time

    kept = []
    in_main(kept)
    for target, argument in (in_thread, kept), (without_gil, ctypes.CDLL(None).malloc):
        thread = threading.Thread(target=target, args=(argument,))
        thread.start()
        thread.join()
    names = small_objects(120_000)
    print("ready", len(names) * ((sys.getsizeof(names[0]) + 15) // 16 * 16), flush=True)
    while not os.path.exists("done"):
        time.sleep(0.002)


main()
