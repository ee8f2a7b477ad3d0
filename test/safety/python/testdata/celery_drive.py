"""Sends tasks to a Celery worker with a prefork pool, and fails if a process of the pool was replaced."""

import os
import pathlib
import signal
import subprocess
import sys

import celery_app
import workload

PROCESSES = 2
pids = set()


def turn(_):
    results = [celery_app.render.delay(number) for number in range(PROCESSES)]
    # The filesystem transport would read a message that is half written, so it only gets whole ones.
    for name in os.listdir("sent"):
        os.rename(f"sent/{name}", f"queue/{name}")
    answers = [result.get(timeout=60, interval=0.005) for result in results]
    pids.update(pid for _, pid in answers)
    return [square for square, _ in answers]


for folder in ("sent", "queue", "results"):
    os.mkdir(folder)
command = [sys.executable, "-m", "celery", "--app=celery_app", "worker", "--pool=prefork", f"--concurrency={PROCESSES}"]
command += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
with open("celery.log", "w") as log:
    worker = subprocess.Popen(command, env=dict(os.environ, PYTHONPATH=sys.path[0]), stdout=log, stderr=log)
try:
    turn(0)  # so that the censuses of the worker's start do not count
    workload.run(turn)
    assert len(pids) <= PROCESSES, pids
except BaseException:
    print(pathlib.Path("celery.log").read_text(), file=sys.stderr)
    raise
finally:
    # A warm shutdown idles for seconds, after which a leak is rightly judged to have stopped. The pool dies with the
    # worker in either case.
    worker.send_signal(signal.SIGKILL if sys.argv[1] == "leak" else signal.SIGTERM)
    print("the worker's status is", worker.wait())
