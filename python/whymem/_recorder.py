"""A kernel's or a pytest's connection to the whymem that runs it. internal/app/session/request.go is the other end."""

# The functions are bound here, and the socket is the plain one, since tests patch these modules and gevent does too.
import _socket
import os
import threading
from json import dumps, loads
from os import getpid
from time import monotonic
from typing import Any, Dict, Optional

VARIABLE = "WHYMEM_KERNEL_FD"
# The probe checks for a census request when it samples an allocation, and it almost always samples one of this size.
SAMPLED_BYTES = 1 << 20


class Recorder:
    """Requests and answers are lines of JSON. They are numbered, since an interrupt can leave an answer unread."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = _socket.socket(fileno=descriptor)
        self._peer = self._socket.getpeername()
        self._owner = getpid()
        self._lock = threading.Lock()
        self._asked = 0
        self._unread = b""

    def ask(self, what: str, timeout: float, **details: object) -> Optional[Dict[str, Any]]:
        """Return the answer, or None if there is none in time. A forked child always gets None."""
        if getpid() != self._owner or not self.is_open():
            return None
        with self._lock:
            self._asked += 1
            # The first newline ends a request that was cut short.
            line = "\n" + dumps({"id": self._asked, "ask": what, "pid": self._owner, **details}) + "\n"
            try:
                self._socket.settimeout(timeout)
                self._socket.sendall(line.encode(), _socket.MSG_NOSIGNAL)
                return self._await_answer(monotonic() + timeout)
            except (OSError, ValueError):
                return None

    def close(self) -> None:
        if self.is_open():
            self._socket.close()

    def is_open(self) -> bool:
        """The job may have closed the descriptor, and given its number to a file of its own."""
        try:
            if self._socket.getpeername() == self._peer:
                return True
        except OSError:
            pass
        self._socket.detach()
        return False

    def _await_answer(self, deadline: float) -> Optional[Dict[str, Any]]:
        while True:
            while b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                answer: Dict[str, Any] = loads(line)
                if answer["id"] == self._asked:
                    return answer
            self._socket.settimeout(max(deadline - monotonic(), 0))
            received = self._socket.recv(1 << 16)
            if not received:
                return None
            self._unread += received


def wake_probe() -> None:
    bytes(SAMPLED_BYTES)  # zeroed by the kernel, and never touched


def dial(name: str) -> Recorder:
    """Connect to the abstract socket of that name."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect("\0" + name)
        return Recorder(connection.detach())
    finally:
        connection.close()


current: Optional[Recorder] = None


def connect() -> None:
    """Take the descriptor that whymem left open, unless a wrapper of Python closed it."""
    global current
    try:
        current = Recorder(int(os.environ.pop(VARIABLE)))
    except (KeyError, OSError, ValueError):
        current = None
