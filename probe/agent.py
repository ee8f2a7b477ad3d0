"""Runs once in each Python process of the job, and measures where this interpreter keeps its frames.

The probe embeds this file and gives it the names below. It imports only built-in modules and leaves no thread.
If anything fails to add up it raises, and the process is recorded without Python lines.
"""

# ruff: noqa: F821 (the probe's names are only declared here; mypy checks them)

import atexit
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Callable, List, Optional, Set

    THREAD_STATE: int
    THREAD_IDENT: int  # gevent replaces _thread.get_ident
    GC_LINK_BYTES: int  # both 0 for a version that the probe does not know
    GENERATION_BYTES: int
    COLLECTS: int
    FREEZES: int
    use_collector: Callable[[object], None]
    note_fork: Callable[[], None]
    await_helper: Callable[[], None]
    peek: Callable[[int], bytes]
    try_layout: Callable[[bytes], int]
    describe: Callable[[bytes], None]
    mark: Callable[[Optional[bytes]], None]
    begin: Callable[[], None]
    stop: Callable[[], None]

ABSENT = -1
WORD = 8
TAG_BITS = 3  # 3.14 keeps flags in the low bits of a reference
FRAMES_ARE_OBJECTS = sys.version_info < (3, 11)
FORK_WARNS_OF_THREADS = sys.version_info >= (3, 12)


def words(memory: bytes) -> "List[int]":
    return [word & ~TAG_BITS for word in memoryview(memory).cast("Q")]


def offset_of(value: int, address: int) -> int:
    return words(peek(address)).index(value & ~TAG_BITS) * WORD


def address_of(frame: "FrameType") -> int:
    if FRAMES_ARE_OBJECTS:
        return id(frame)
    return words(peek(id(frame)))[3]  # after the header and f_back


def find_current_frame(marker: object, caller: "FrameType") -> "List[int]":
    # Calling a Python function changes the current frame, so read first and look afterwards.
    state = peek(THREAD_STATE)
    beyond = list(map(peek, memoryview(state).cast("Q")[:16]))
    frame = address_of(sys._getframe())
    if frame in words(state)[:16]:
        path = [words(state).index(frame) * WORD, ABSENT]
    else:
        path = [
            offset
            for slot, memory in enumerate(beyond)
            if frame in words(memory)[:2]
            for offset in (slot * WORD, words(memory).index(frame) * WORD)
        ][:2]
    return [
        *path,
        offset_of(THREAD_IDENT, THREAD_STATE),
        offset_of(address_of(caller), frame),
        offset_of(id(find_current_frame.__code__), frame),
        ABSENT if FRAMES_ARE_OBJECTS else offset_of(id(find_current_frame), frame),
        find_instruction(caller),
        offset_of(id(marker), frame),
    ]


def instruction_unit() -> int:
    return 0 if not FRAMES_ARE_OBJECTS else 2 if sys.version_info >= (3, 10) else 1


def find_instruction(waiting: "FrameType") -> int:
    if FRAMES_ARE_OBJECTS:
        numbers = list(memoryview(peek(id(waiting))).cast("i"))
        after_code = offset_of(id(waiting.f_code), id(waiting)) // 4
        return numbers.index(waiting.f_lasti // instruction_unit(), after_code) * 4
    instruction = id(waiting.f_code) + type(waiting.f_code).__basicsize__ + waiting.f_lasti
    return list(memoryview(peek(address_of(waiting))).cast("Q")).index(instruction) * WORD


def find_code_fields() -> "List[int]":
    code = find_current_frame.__code__
    first_local = tuple.__basicsize__ // WORD
    tuples = [words(peek(field)) for field in words(peek(id(code)))[: type(code).__basicsize__ // WORD]]
    is_locals = [
        item[1:2] == [id(tuple)] and item[first_local : first_local + 1] == [id(code.co_varnames[0])] for item in tuples
    ]
    # Only in a method do the two names differ; the qualified one exists from 3.11.
    method = type(sys.__spec__).__init__.__code__
    return [
        type(code).__basicsize__,
        offset_of(id(code.co_filename), id(code)),
        offset_of(id(getattr(method, "co_qualname", method.co_name)), id(method)),
        is_locals.index(True) * WORD,
        offset_of(id(code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab), id(code)),
        min(places_of_first_line(code) & places_of_first_line(method)),
    ]


def places_of_first_line(code: "CodeType") -> "Set[int]":
    numbers = memoryview(peek(id(code))[: type(code).__basicsize__]).cast("i")
    return {index * 4 for index, number in enumerate(numbers) if number == code.co_firstlineno}


def find_shared_keys(cls: type) -> int:
    """Where a class lists the attributes of its instances, which from 3.11 have no dict until one is asked for."""
    if FRAMES_ARE_OBJECTS:
        return ABSENT
    for slot, field in enumerate(words(peek(id(cls)))[: type.__basicsize__ // WORD]):
        keys = peek(field)
        if len(keys) > 32 and keys[9] < 9 and id("loader") in words(keys)[4 + (1 << keys[9]) // WORD :][:8:2]:
            return slot * WORD
    return ABSENT


def is_list_head(address: int) -> bool:
    first = words(peek(address))[:1]
    return bool(first) and words(peek(first[0]))[1:2] == [address]


def find_generations() -> "List[int]":
    """The collector's lists. The newest object is the last of the youngest list, and so points at its head."""
    for _ in range(3 if GC_LINK_BYTES else 0):
        newest: List[int] = []
        link = peek(id(newest) - GC_LINK_BYTES)
        young = words(link)[0]
        # A pointer and padding may lie between the generations and the permanent one.
        end = young + 3 * GENERATION_BYTES
        permanent = list(filter(is_list_head, range(end, end + 2 * WORD + 1, 4)))
        if permanent and all(map(is_list_head, range(young, end, GENERATION_BYTES))):
            return [young, permanent[0]]
    return [ABSENT, ABSENT]


def measure() -> bytes:
    offsets = [
        *find_current_frame(object(), sys._getframe()),
        instruction_unit(),
        *find_code_fields(),
        peek(id("whymem")).index(b"whymem"),
        peek(id("\xe9whymem")).index(b"\xe9whymem"),
        tuple.__basicsize__,
        find_shared_keys(type(sys.__spec__)),
        *find_generations(),
        id(type(sys.__spec__)),
    ]
    return b"".join([offset.to_bytes(WORD, sys.byteorder, signed=True) for offset in offsets])


def apply_remedies() -> None:
    import gc

    if COLLECTS:
        use_collector(gc)
        posix.register_at_fork(after_in_child=note_fork)
    # Freezing the parent would hide its garbage for ever. The child's copy of that garbage is best left alone.
    if FREEZES:
        posix.register_at_fork(after_in_child=gc.freeze)


def main() -> None:
    describe(sys.version.split()[0].encode())
    sys._whymem_mark = mark  # type: ignore[attr-defined]
    # Free-threaded and reference-tracing builds have a longer object header, and nothing here holds for them.
    if object.__basicsize__ != 2 * WORD:
        return
    layout = measure()
    if try_layout(layout) == sys._getframe().f_lineno:
        atexit.register(stop)
        if FORK_WARNS_OF_THREADS:
            posix.register_at_fork(before=await_helper)
        begin()
        if COLLECTS or FREEZES:
            apply_remedies()


main()
