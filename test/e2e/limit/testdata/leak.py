"""leak.py MIB_PER_SECOND ON_SIGNAL [WORKERS]: leaks for ever, and keeps its highest RSS in the file `peak`."""
import os
import signal
import sys
import threading
import time

MIB = 1 << 20
rate, on_signal = int(sys.argv[1]), sys.argv[2]
workers = int(sys.argv[3]) if len(sys.argv) > 3 else 0
kept = []


def leak():
    peak = os.open("peak", os.O_WRONLY | os.O_CREAT)
    began = time.monotonic()
    while True:
        kept.append(b"x" * MIB)
        with open("/proc/self/statm") as statm:
            os.pwrite(peak, b"%16d" % (int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")), 0)
        time.sleep(max(began + len(kept) / rate - time.monotonic(), 0))


def checkpoint(number, _frame):
    time.sleep(float(on_signal))
    alive = sum(os.waitpid(pid, os.WNOHANG) == (0, 0) for pid in pids)
    print("saved on", signal.Signals(number).name, "with", alive, "workers")
    sys.stdout.flush()
    os._exit(0)


pids = []
if on_signal == "ignore":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(workers):
    pids.append(os.fork())
    if pids[-1] == 0:
        os.setsid()
        signal.pause()
print("pids", os.getpid(), *pids, flush=True)
if on_signal not in ("ignore", "die"):
    signal.signal(signal.SIGTERM, checkpoint)
    signal.signal(signal.SIGUSR1, checkpoint)
threading.Thread(target=leak, daemon=True).start()
while True:
    time.sleep(0.02)
