"""Makes the calls, and decides from the binary's verdicts when there have been enough."""

import contextlib
import inspect
import logging
import re
import warnings
from typing import Callable, Iterator, NamedTuple, Optional, Union

import pytest

from whymem import step
from whymem._channel import BEGIN, JUDGE, Channel, Verdict
from whymem._throttle import Throttle

# The diagnosis needs 2 s of samples, and several separate rises.
MIN_SECONDS = 2.5
MIN_CALLS = 10
# (seconds, calls): a pass needs both from one pair. Growth shows from 1 MiB, so 1,000 rule out 1 KiB in each.
ENOUGH_CALLS = ((0, 1000), (4, 200), (10, 20))
# Each verdict covers this much more time, so a cache that was full at the previous one is flat in the last third.
VERDICT_FACTOR = 1.6
AGREEING_VERDICTS = 2
# From the first size, growth fails on one verdict. From the second, it also cuts a given number of calls short.
CERTAIN_BYTES = 256 << 20
HARMFUL_BYTES = 1 << 30
# Polling the pipe costs more than calling a small function.
POLL_SECONDS = 0.02


class Growth(NamedTuple):
    """What a check that passed has measured."""

    calls: int
    bytes_per_call: float


class GrowthCheck:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __call__(
        self,
        function: Callable[[], object],
        *,
        calls: Optional[int] = None,
        warmup: int = 3,
        max_per_call: Union[float, str] = 0,
        max_seconds: float = 30,
    ) -> Growth:
        __tracebackhide__ = True
        budget = _parse_size(max_per_call)
        if not callable(function):
            raise TypeError(f"give a function to call, as in lambda: handle(request), not a {type(function).__name__}")
        if calls is not None and calls < MIN_CALLS:
            raise ValueError(f"calls={calls} is too few to tell a leak from a load; give {MIN_CALLS} or more")
        if warmup < 0:
            raise ValueError("warmup cannot be negative")
        if not max_seconds >= MIN_SECONDS:
            raise ValueError(f"max_seconds={max_seconds} is too short to judge; give {MIN_SECONDS} or more")
        for _ in range(warmup):
            _call(function, is_first=True)
        with _without_pytests_records():
            verdict = self._repeat(function, _Plan(calls, budget, max_seconds))
        if verdict.drift in ("error", "unseen"):
            why = verdict.text if verdict.drift == "error" else "too few samples were taken; raise calls or max_seconds"
            raise pytest.fail.Exception(f"whymem cannot judge these calls: {why}", pytrace=False)
        if verdict.bytes > budget * verdict.calls:
            raise AssertionError(_explain(verdict, max_per_call))
        print("whymem: " + verdict.text.splitlines()[0])
        return Growth(verdict.calls, verdict.bytes / verdict.calls)

    def _repeat(self, function: Callable[[], object], plan: "_Plan") -> Verdict:
        """The calls go on while the parent judges, since a pause would look like growth that has stopped."""
        __tracebackhide__ = True
        channel = self._channel
        channel.send((BEGIN, None))
        channel.receive()
        throttle, count, is_awaited, polled = Throttle(), 0, False, 0.0
        try:
            while True:
                _call(function, is_first=count == 0)
                step()
                count += 1
                elapsed = throttle.wait(plan.earliest_end(count))
                if plan.is_over(count, elapsed):
                    channel.send((JUDGE, count))
                    break
                if not is_awaited and plan.wants_verdict(count, elapsed):
                    channel.send((JUDGE, count))
                    is_awaited = True
                elif is_awaited and elapsed >= polled + POLL_SECONDS:
                    polled = elapsed
                    if channel.has_message():
                        verdict: Verdict = channel.receive()
                        is_awaited = False
                        if plan.is_settled_by(verdict):
                            return verdict
        finally:
            if is_awaited:
                channel.receive()  # out of date, and it must not answer a later request
        last: Verdict = channel.receive()
        return last


class _Plan:
    """When to ask for a verdict, and when to stop."""

    def __init__(self, calls: Optional[int], budget: float, max_seconds: float) -> None:
        self._calls, self._budget, self._max_seconds = calls, budget, max_seconds
        self._judged_at, self._growing_verdicts = 0.0, 0

    def earliest_end(self, count: int) -> float:
        """A given number of calls is spread over the time that the diagnosis needs."""
        return MIN_SECONDS * count / self._calls if self._calls else 0

    def is_over(self, count: int, elapsed: float) -> bool:
        return count >= self._calls if self._calls else elapsed >= self._max_seconds and count >= MIN_CALLS

    def wants_verdict(self, count: int, elapsed: float) -> bool:
        if count < MIN_CALLS or elapsed < max(MIN_SECONDS, VERDICT_FACTOR * self._judged_at):
            return False
        self._judged_at = elapsed
        return True

    def is_settled_by(self, verdict: Verdict) -> bool:
        excess = verdict.bytes - self._budget * verdict.calls
        if verdict.drift == "error":
            return True
        if self._calls:
            return excess >= HARMFUL_BYTES
        self._growing_verdicts = self._growing_verdicts + 1 if verdict.drift == "growing" and excess > 0 else 0
        if excess > 0 and verdict.is_guess:  # a heap census may be under way
            return self._growing_verdicts > AGREEING_VERDICTS or excess >= HARMFUL_BYTES
        if excess > 0:
            return self._growing_verdicts >= AGREEING_VERDICTS or excess >= CERTAIN_BYTES
        is_enough = any(self._judged_at >= seconds and verdict.calls >= calls for seconds, calls in ENOUGH_CALLS)
        return is_enough and verdict.drift not in ("unseen", "unsettled")


def _explain(verdict: Verdict, max_per_call: Union[float, str]) -> str:
    headline, newline, findings = verdict.text.partition("\n")
    if max_per_call:
        headline += f", which is over max_per_call={max_per_call!r}"
    if verdict.drift == "creeping" and verdict.is_guess:
        findings += "\nmore growth would show its cause and its holder: raise calls or max_seconds"
    return headline + (newline or "\n") + findings


def _call(function: Callable[[], object], is_first: bool) -> None:
    __tracebackhide__ = True
    result = function()
    if not is_first:
        return
    # These have done none of their work, and would always pass.
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("the function is async; give one that runs it, as in lambda: asyncio.run(handle())")
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError("the function returns a generator; give one that uses it up, as in lambda: list(rows())")


def _parse_size(size: Union[float, str]) -> float:
    __tracebackhide__ = True
    if isinstance(size, (int, float)) and size >= 0:
        return size
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmg])i?)?b?\s*", str(size).lower())
    if not found:
        raise ValueError(f'max_per_call={size!r} is no size; write it like 500, "4K" or "1.5 MiB"')
    return float(found.group(1)) * (1 << 10 * " kmg".index(found.group(2) or " "))


@contextlib.contextmanager
def _without_pytests_records() -> Iterator[None]:
    """pytest keeps every log record and warning of a test, which is growth that the function is not to blame for."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    handlers = [handler for handler in logging.root.handlers if type(handler).__name__ == "LogCaptureHandler"]
    show, warnings.showwarning = warnings.showwarning, lambda *_, **__: None
    for handler in handlers:
        handler.addFilter(refuse)
    try:
        yield
    finally:
        warnings.showwarning = show
        for handler in handlers:
            handler.removeFilter(refuse)
