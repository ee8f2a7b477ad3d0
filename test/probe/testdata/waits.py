"""Waits in two threads, and prints where by Python's own account."""
import json
import os
import sys
import threading
import time

# A long way down a function, and back up it, needs every form of a line table's entries.
SOURCE = "def größe(wait):\n" + "    x = [1,\n 2]\n" * 150 + "\n" * 300 + "    return max(\n0,\n wait(),\n)\n"
exec(compile(SOURCE, "/nowhere/tief_日本.py", "exec"))


def until_done():
    return gate.acquire()


def lines(frame):
    return [*lines(frame.f_back), f"{frame.f_code.co_filename}:{frame.f_lineno}"] if frame else []


def report():
    main = threading.main_thread().ident
    while sys._current_frames()[main].f_lineno != until_done.__code__.co_firstlineno + 1:
        time.sleep(0.01)
    print("ready " + json.dumps(lines(sys._current_frames()[main])), flush=True)
    while not os.path.exists("done"):
        time.sleep(0.01)
    gate.release()


gate = threading.Lock()
gate.acquire()
threading.Thread(target=report).start()
globals()["größe"](until_done)
