"""Watches the interpreter in each way that it offers, from before the script until after its exit handlers."""

import os
import sys
import threading

seen = set()


def note(event):
    if event not in seen:
        seen.add(event)
        os.write(2, (event + "\n").encode())


def trace(frame, event, argument):
    note(f"{event} {argument.__name__ if event.startswith('c_') else frame.f_code.co_filename}")
    return trace


sys.addaudithook(lambda event, arguments: note(f"audit {event} {arguments[0] if event == 'import' else ''}"))
threading.settrace(trace)
threading.setprofile(trace)
sys.settrace(trace)
sys.setprofile(trace)
