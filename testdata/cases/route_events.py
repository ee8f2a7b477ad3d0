"""Sort incoming events by topic and keep the latest few of each for late subscribers."""
import collections
import random
import time

import msgspec

TOPICS = ["orders", "stock", "prices", "returns"]


class Envelope(msgspec.Struct):
    topic: str
    body: msgspec.Raw


def batches(count):
    rows = [{"sku": f"A{n:05}", "quantity": n % 17, "price": n / 7} for n in range(400)]
    for _ in range(count):
        events = [{"topic": random.choice(TOPICS), "body": rows[:random.randint(20, 260)]} for _ in range(10)]
        yield msgspec.json.encode(events)
        time.sleep(0.003)


def main():
    decoder = msgspec.json.Decoder(list[Envelope])
    latest = collections.defaultdict(lambda: collections.deque(maxlen=50))
    for batch in batches(3200):
        for envelope in decoder.decode(batch):
            latest[envelope.topic].append(envelope.body.copy())
    print({topic: len(bodies) for topic, bodies in sorted(latest.items())})


main()
