"""Leaks that a run as a whole does not show."""
import importlib
import sys
import time

kept = []
MODULES = ["asyncio", "decimal", "email.mime.text", "http.server", "unittest", "xml.dom.minidom", "tarfile", "pydoc",
           "sqlite3", "doctest"]


def step():
    kept.append(bytes([1]) * (2 << 20))
    time.sleep(0.05)


if sys.argv[1] == "pause":
    for _ in range(100):
        step()
    time.sleep(4)
else:
    for module in MODULES:
        importlib.import_module(module)
        for _ in range(8):
            step()
