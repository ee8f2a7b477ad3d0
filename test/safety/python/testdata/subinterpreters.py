"""Allocates in other interpreters: brief ones on two threads, or one that keeps what it makes."""

import sys
import threading

import pace

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

# A search function for codecs is among the last things to go, after the modules.
VISIT = """
import codecs

class Last:
    def __call__(self, name):
        pass

    def __del__(self, make=bytes):
        for _ in (1,) * 20:
            make(400_000)

codecs.register(Last())
made = [(bytes(400_000), [str(i) for i in range(2000)]) for _ in range(10)]
"""


def run(interpreter, code):
    failure = interpreters.run_string(interpreter, code)
    assert failure is None, failure


def visit():
    interpreter = interpreters.create()
    run(interpreter, VISIT)
    interpreters.destroy(interpreter)


if sys.argv[1] == "churn":
    for _ in pace.turns():
        visit()
        thread = threading.Thread(target=visit)
        thread.start()
        thread.join()
        pace.allocate()
else:
    keeper = interpreters.create()
    run(keeper, "kept = []")
    for _ in pace.growth():
        run(keeper, f"kept.append(b'x' * {pace.PIECE})")
    interpreters.destroy(keeper)
print("ended")
