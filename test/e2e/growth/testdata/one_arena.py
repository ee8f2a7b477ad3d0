"""One thread fragments an arena of several heaps, and waits."""
import threading
import time


def fragment():
    pairs = [(b"x" * size, b"y" * (size // 100)) for size in [100_000] * 2000]
    kept = [small for _, small in pairs]
    del pairs
    time.sleep(3)
    return kept


threading.Thread(target=fragment).start()
