"""The kernel's connection to the whymem that runs it. internal/app/jupyter/server.go is the other end."""

import json
import os
import socket
import threading
import time
from typing import Any, Dict, Optional

VARIABLE = "WHYMEM_KERNEL_FD"


class Recorder:
    """Requests and answers are lines of JSON. They are numbered, since an interrupt can leave an answer unread."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._asked = 0
        self._unread = b""

    def ask(self, what: str, timeout: float, **details: object) -> Optional[Dict[str, Any]]:
        """Return the answer, or None if there is none in time. A forked child always gets None."""
        if os.getpid() != self._owner:
            return None
        with self._lock:
            self._asked += 1
            # The first newline ends a request that was cut short.
            line = "\n" + json.dumps({"id": self._asked, "ask": what, "pid": self._owner, **details}) + "\n"
            try:
                self._socket.settimeout(timeout)
                self._socket.sendall(line.encode(), socket.MSG_NOSIGNAL)
                return self._await_answer(time.monotonic() + timeout)
            except (OSError, ValueError):
                return None

    def _await_answer(self, deadline: float) -> Optional[Dict[str, Any]]:
        while True:
            while b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                answer: Dict[str, Any] = json.loads(line)
                if answer["id"] == self._asked:
                    return answer
            self._socket.settimeout(max(deadline - time.monotonic(), 0))
            received = self._socket.recv(1 << 16)
            if not received:
                return None
            self._unread += received


current: Optional[Recorder] = None


def connect() -> None:
    """Take the descriptor that whymem left open, unless a wrapper of Python closed it."""
    global current
    try:
        current = Recorder(int(os.environ.pop(VARIABLE)))
    except (KeyError, OSError, ValueError):
        current = None
