"""Total the energy in meter uploads, setting aside the ones that arrive incomplete."""
import io
import json
import random
import time

import ijson


def uploads(count):
    for number in range(count):
        readings = [{"minute": m, "wh": random.randrange(90)} for m in range(60)]
        body = json.dumps({"meter": number, "readings": readings}).encode()
        yield body[:random.randrange(40, len(body))] if number % 8 == 0 else body
        if number % 10 == 0:
            time.sleep(0.002)


def energy(body):
    total = 0
    for reading in ijson.items(io.BytesIO(body), "readings.item"):
        total += reading["wh"]
    return total


def main():
    total = incomplete = 0
    for body in uploads(28000):
        try:
            total += energy(body)
        except ijson.JSONError:
            incomplete += 1
    print(total // 1000, "kWh,", incomplete, "uploads incomplete")


main()
