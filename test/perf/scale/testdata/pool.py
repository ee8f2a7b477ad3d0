"""Fixed work, shared among the given number of forked workers, each with a few MiB of its own."""
import json
import multiprocessing
import sys

ROUNDS = 200_000


def work(rounds):
    recent = [bytes(20_000) for _ in range(100)]
    for number in range(rounds):
        recent[number % 100] = json.dumps(json.loads(json.dumps(list(range(number, number + 300)))))


count = int(sys.argv[1])
workers = [multiprocessing.get_context("fork").Process(target=work, args=(ROUNDS // count,)) for _ in range(count)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
sys.exit(any(worker.exitcode for worker in workers))
