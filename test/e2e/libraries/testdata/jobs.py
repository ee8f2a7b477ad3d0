"""Each job takes a few seconds, so that it can be judged."""
import os
import sys
import time

import pooled

history = []
catalog = pooled.Catalog()


def pool():
    history.append(pooled.read())  # fills the pool
    bytes(300_000)  # only a process that allocates serves a census


def lost():
    for _ in range(100):
        pooled.lose(bytearray(30_000).decode())  # keeps its argument


def lost_result():
    for _ in range(100):
        pooled.lose_result(lambda: bytearray(30_000).decode())  # keeps the result


def lost_after_a_return():
    for _ in range(100):
        text = bytearray(30_000).decode()
        pooled.same(text)
        pooled.lose(text)


def interned():
    for _ in range(100):
        sys.intern(os.urandom(15_000).hex())


def registry():
    history[:] = [pooled.open_window()]


def lost_unseen():
    for _ in range(100):
        text = bytearray(30_000).decode()
        pooled.Loser(text)
        len(text)


def lost_at_birth():
    for _ in range(100):
        pooled.Loser()  # keeps what it makes


def profile(frame, event, argument):
    pass


def lost_under_profiler():
    if not history:
        history.append(sys.setprofile(profile))
    lost()
    assert sys.getprofile() is profile


def hidden_cycle():
    state = {"payload": os.urandom(3_000_000)}
    state["self"] = pooled.wrap(state)


def native():
    for _ in range(100):
        pooled.leak(30_000)


def lost_small():
    for _ in range(10_000):
        pooled.lose(b"x" * (300 + len(history)))


def library_fills():
    for _ in range(100):
        catalog.describe()


def user_fills():
    for _ in range(100):
        catalog.put(os.urandom(30_000))


def edited():
    os.utime(__file__)


for _ in range(60):
    globals()[sys.argv[1]]()
    time.sleep(0.06)
