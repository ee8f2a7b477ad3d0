"""Is installed as the __init__.py of pooled."""
import os

from .pooled import *  # noqa: F403


class Windows:
    opened = []  # noqa: RUF012

    @classmethod
    def close(cls):
        cls.opened.clear()


def open_window():
    Windows.opened.append({"pixels": os.urandom(3_000_000), "on_close": Windows.close})
    return Windows.opened[-1]


class Catalog:
    def __init__(self):
        self._entries = {}

    def describe(self):
        self.put(os.urandom(30_000))

    def put(self, entry):
        self._entries[len(self._entries)] = entry
