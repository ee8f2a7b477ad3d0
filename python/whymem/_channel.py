"""What the parent pytest and its child share."""

import os
from multiprocessing.connection import Connection
from typing import Any, List, NamedTuple, Tuple

import pytest

# The child's messages, each sent with one value. The parent answers BEGIN with None, and JUDGE with a Verdict.
BEGIN = "begin"
JUDGE = "judge"  # with the number of calls since BEGIN
REPORT = "report"  # with a serialised report of pytest's


class Verdict(NamedTuple):
    drift: str  # a Drift of internal/analysis/report/stretch.go
    bytes: int
    text: str
    calls: int
    is_guess: bool = False


class Channel:
    """Two pipes, and no socket, since some suites forbid those."""

    def __init__(self, reading: int, writing: int) -> None:
        for descriptor in (reading, writing):
            os.set_inheritable(descriptor, False)
        self._reader: Any = Connection(reading, writable=False)
        self._writer: Any = Connection(writing, readable=False)

    def send(self, message: object) -> None:
        self._writer.send(message)

    def has_message(self, timeout: float = 0) -> bool:
        return bool(self._reader.poll(timeout))

    def receive(self) -> Any:
        return self._reader.recv()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def locate(item: pytest.Item) -> Tuple[str, List[str]]:
    """A test's file and its names in that. Its node ID will not do, since xdist adds to it."""
    chain = item.listchain()
    start = max(at for at, node in enumerate(chain) if isinstance(node, pytest.File))
    path = getattr(item, "path", None) or item.fspath  # before pytest 7
    return str(path), [node.name for node in chain[start + 1 :]]
