"""On TERM, take 80 MiB more to save a checkpoint. Exit with 3 when stdin closes."""

import signal
import sys

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("ready", flush=True)
signal.sigwait([signal.SIGTERM])
checkpoint = b"c" * 80 * 2**20
sys.stdin.read()
sys.exit(3)
