"""Starts and stops tracemalloc while pymalloc's arenas grow, and prints each size that it reported for an object."""

import tracemalloc

import pace

LENGTH = 400
kept = []


def make(made):
    for place in range(len(made)):
        made[place] = b"x" * LENGTH


def grow():
    kept.append([None] * 3000)  # over an arena
    make(kept[-1])


def traced_sizes():
    line = make.__code__.co_firstlineno + 2
    return {trace.size for trace in tracemalloc.take_snapshot().traces if trace.traceback[0].lineno == line}


for turn in pace.turns():
    tracemalloc.start()
    tracemalloc.clear_traces()
    grow()
    if turn < 3:
        print(traced_sizes())
    tracemalloc.stop()
    grow()
    del kept[:-20]
