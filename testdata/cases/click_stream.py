"""Count the distinct clicks in a stream that can deliver an event twice."""
import time

BATCHES, BATCH_SIZE = 200, 5000


class Counter:
    def __init__(self):
        self.by_minute = {}
        self.clicks = 0

    def add(self, minute, events):
        seen = self.by_minute.setdefault(minute, [])
        fresh = set(events).difference(seen)
        seen.extend(fresh)
        self.clicks += len(fresh)


def poll(batch):
    for n in range(batch * BATCH_SIZE, (batch + 1) * BATCH_SIZE):
        yield f"visitor-{n:024d}", f"https://shop.example/catalogue/item/{n}?from=search", n * 0.001


def main():
    counter = Counter()
    print(f"reading {BATCHES} batches")
    for batch in range(BATCHES):
        counter.add(batch, poll(batch))
        time.sleep(0.036)
    print(f"{counter.clicks} distinct clicks")


if __name__ == "__main__":
    main()
