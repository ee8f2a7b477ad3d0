"""Runs in stages, and keeps `raw` after its last use. It prints its result and its own peak."""
import resource
import time
import zlib


def blocks(mebibytes, fill):
    made = []
    for _ in range(mebibytes // 4):
        made.append(bytes([fill]) * (4 << 20))
        time.sleep(0.01)
    return made


def main():
    raw = blocks(160, 1)  # loads
    common = blocks(60, 2)
    table = {"common": common, "sums": [zlib.crc32(block) for block in raw]}  # last use
    result = blocks(300, 3)  # peak
    time.sleep(0.5)
    checksum = sum(table["sums"]) + sum(map(zlib.crc32, result + common))
    print(checksum, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


main()
