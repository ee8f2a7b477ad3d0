"""Replay compressed log segments from field devices and count the warnings in them."""
import random
import time

import lz4.frame

LEVELS = ["INFO"] * 8 + ["WARN", "DEBUG"]


def segment(device):
    lines = (f"{device} {random.choice(LEVELS)} pump={random.randrange(40)} flow={random.random():.4f}\n"
             for _ in range(6000))
    return lz4.frame.compress("".join(lines).encode(), content_checksum=True)


def receive(segments, count):
    for _ in range(count):
        blob = random.choice(segments)
        if random.random() < 0.12:
            blob = blob[:-4] + bytes(4)
        yield blob
        time.sleep(0.0006)


def main():
    segments = [segment(f"unit-{n:03}") for n in range(24)]
    warnings = skipped = 0
    for blob in receive(segments, 10000):
        try:
            text = lz4.frame.decompress(blob)
        except RuntimeError:
            skipped += 1
            continue
        warnings += text.count(b" WARN ")
    print(warnings, "warnings,", skipped, "segments skipped")


main()
