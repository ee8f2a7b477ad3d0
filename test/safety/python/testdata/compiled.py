"""Compiles a function with a break in its graph, and prints its results and all that the compiler counted."""

import os
import sys
import time

import pace

os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("inductor")

import torch
from torch._dynamo.utils import counters


@torch.compiler.disable
def pause():
    pace.allocate()


# A census meets the same frames with either backend, and the second is much the quicker.
@torch.compile(backend="inductor" if sys.argv[1] == "keep" else "aot_eager")
def step(values):
    doubled = values * 2
    pause()
    return doubled.sin() + 1


torch.set_num_threads(1)
values = torch.arange(2_000_000.0)
print(step(values)[:5].tolist(), flush=True)
if sys.argv[1] == "keep":
    kept = []
    for _ in pace.growth():
        kept.append(step(values))
        time.sleep(0 if pace.is_done() else 0.1)
else:
    for _ in pace.turns():
        step(values)
print({name: dict(counters[name]) for name in ("frames", "stats")}, sum(counters["graph_break"].values()))
