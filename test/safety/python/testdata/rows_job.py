"""Grows beneath the frames, generators and coroutines of compiled_rows, whichever tool built it.

With "profiled" as its second argument it also has a profiler, for which Cython makes frames of its own.
"""

import asyncio
import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import compiled_rows
import pace
import workload

kept = []
profiled = set()


def load(number):
    pace.allocate()
    return bytes([number + 1]) * 2000


def checksum(number):
    return compiled_rows.Sealed(load(number) * 200).checksum()


def in_thread():
    return compiled_rows.process(3, checksum), checksum(3)


async def fetch_in_turn():
    """mypyc has no async generators, so this is here. Nuitka compiles it when it builds the whole program."""
    for count in (1, 2):
        yield await compiled_rows.fetch(count, load)


async def fetch_all():
    together = await asyncio.gather(*(compiled_rows.fetch(count, load) for count in (1, 2, 3)))
    return together, [size async for size in fetch_in_turn()]


def drop_cycle():
    first, second = compiled_rows.stream(2, load)
    first.peer, second.peer = second, first
    first.tag("sealed", compiled_rows.Sealed(second.payload))
    first.tag("itself", first)


def turn(step):
    other = pool.submit(in_thread)
    suspended = compiled_rows.stream(3, load)
    next(suspended)
    payload = b"x" * (pace.PIECE + step % 2)
    workload.keep(kept, compiled_rows.Row(payload))
    drop_cycle()
    try:
        compiled_rows.reject(0, load)
    except ValueError as error:
        # The traceback holds a compiled frame that has ended.
        rejected = error.args, compiled_rows.process(2, load)
    fetched = loop.run_until_complete(fetch_all())
    gc.collect(1)
    return rejected, fetched, [row.payload[0] for row in suspended], other.result()


def note_call(code, *_):
    if code.co_filename.endswith(".pyx"):
        profiled.add(code.co_name)
        pace.allocate()


def start_profiler():
    if sys.version_info < (3, 13):
        sys.setprofile(lambda frame, *_: note_call(frame.f_code))
        return
    # From 3.13, Cython reports only to sys.monitoring.
    monitoring = sys.monitoring
    monitoring.use_tool_id(monitoring.PROFILER_ID, "rows_job")
    monitoring.register_callback(monitoring.PROFILER_ID, monitoring.events.PY_START, note_call)
    monitoring.set_events(monitoring.PROFILER_ID, monitoring.events.PY_START)


is_profiled = sys.argv[2:] == ["profiled"]
loop = asyncio.new_event_loop()
with ThreadPoolExecutor(1) as pool:
    if is_profiled:
        start_profiler()
    # So a compiled frame is on the stack at every census.
    print(compiled_rows.process(1, lambda _: workload.run(turn)))
    sys.setprofile(None)
loop.close()
assert not is_profiled or {"process", "stream", "fetch"} <= profiled, profiled
