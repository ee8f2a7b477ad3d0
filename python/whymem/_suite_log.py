"""Notes the start of a test without waiting for whymem. internal/capture/suite/log.go is the reader."""

# Bound here, since tests patch these modules.
from json import dumps
from os import O_APPEND, O_RDONLY, O_WRONLY, close, fstat, getpid, pread, write
from os import open as open_descriptor
from typing import Dict, Tuple


def _identity(descriptor: int) -> Tuple[int, int]:
    status = fstat(descriptor)
    return status.st_dev, status.st_ino


class Log:
    def __init__(self, path: str, address: int, size: int) -> None:
        self._address, self._size, self._owner = address, size, getpid()
        self._identities: Dict[int, Tuple[int, int]] = {}
        try:
            self._file = self._open(path, O_WRONLY | O_APPEND)
            self._memory = self._open("/proc/self/mem", O_RDONLY)
        except OSError:
            self.close()

    def append(self, entry: Dict[str, object]) -> bool:
        """Return whether it worked."""
        if not self._identities or getpid() != self._owner or not all(map(self._is_ours, self._identities)):
            return False
        try:
            line = dumps({**entry, "counters": pread(self._memory, self._size, self._address).hex()})
            return write(self._file, line.encode() + b"\n") > len(line)
        except OSError:
            return False

    def close(self) -> None:
        for descriptor in filter(self._is_ours, self._identities):
            close(descriptor)
        self._identities = {}

    def _open(self, path: str, flags: int) -> int:
        descriptor = open_descriptor(path, flags)
        self._identities[descriptor] = _identity(descriptor)
        return descriptor

    def _is_ours(self, descriptor: int) -> bool:
        """A test may have closed it, and given its number to a file of its own."""
        try:
            return _identity(descriptor) == self._identities[descriptor]
        except OSError:
            return False
