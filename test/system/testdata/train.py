"""Keep 40 MiB more each second. Given `stubborn`, go on after the checkpoint that a signal asks for."""
import signal
import sys
import time


def checkpoint(number, _frame):
    print("checkpoint on", signal.Signals(number).name, flush=True)
    if "stubborn" not in sys.argv:
        sys.exit()


signal.signal(signal.SIGTERM, checkpoint)
signal.signal(signal.SIGUSR1, checkpoint)
history = []
for _ in range(1000):
    history.append(b"x" * 2**20)
    time.sleep(0.025)
