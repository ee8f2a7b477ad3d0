"""Prints what a script can learn of its interpreter, but for the differences that docs/limits.md names."""

import gc
import os
import sys

print("full collections", gc.get_stats()[2]["collections"], "frozen", gc.get_freeze_count())
print("collector", gc.isenabled(), gc.get_threshold(), gc.callbacks, gc.garbage)
print("modules", sorted(set(sys.modules) - {"atexit"}))
print("sys", sorted(set(vars(sys)) - {"_whymem_mark"}))
print("builtins", dir(__builtins__), dir())
print("imports", sys.path, len(sys.meta_path), len(sys.path_hooks), sorted(sys.path_importer_cache))
print("hooks", sys.gettrace(), sys.getprofile(), sys.exc_info(), sys.flags, sys.warnoptions)
print("tasks", len(os.listdir("/proc/self/task")), sorted(os.listdir("/proc/self/fd")))
with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("SigBlk", "SigCgt"))])
print("ready", flush=True)
while not os.access("done", os.F_OK):  # -I would not find pace
    bytes(400_000)
