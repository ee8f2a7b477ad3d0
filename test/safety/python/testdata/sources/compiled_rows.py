"""What Nuitka and mypyc compile, and PyInstaller freezes. compiled_rows.pyx is the same for Cython."""

from __future__ import annotations

import asyncio
import zlib
from typing import Callable, Iterator


class Row:
    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self.peer: Row | None = None
        self.tags: dict[str, object] = {}

    def tag(self, name: str, value: object) -> None:
        self.tags[name] = value


class Sealed:
    __slots__ = ("payload",)

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def checksum(self) -> int:
        return zlib.adler32(self.payload)  # releases the GIL


def process(count: int, callback: Callable[[int], object]) -> tuple[int, int, str]:
    total = 0
    rows = []
    label = "batch"
    for number in range(count):
        rows.append(callback(number))
        total += number
    return total, len(rows), label


def stream(count: int, load: Callable[[int], bytes]) -> Iterator[Row]:
    def make(number: int) -> Row:
        return Row(load(number % count))

    for number in range(count):
        row = make(number)
        yield row


async def fetch(count: int, load: Callable[[int], bytes]) -> int:
    size = 0
    for row in stream(count, load):
        await asyncio.sleep(0)
        size += len(row.payload)
    return size


def reject(number: int, load: Callable[[int], bytes]) -> None:
    row = Row(load(number))
    raise ValueError(len(row.payload))
