import functools
import itertools
import logging
import time
import warnings

import pytest


@pytest.fixture
def slowly_loaded():
    rows = []
    for _ in range(100):
        rows.append(b"x" * (1 << 20))
        time.sleep(0.02)
    return rows


def test_growth_in_fixtures(assert_no_growth, slowly_loaded):
    assert_no_growth(lambda: slowly_loaded[0] * 2)


def test_cache_that_fills(assert_no_growth):
    render, keys = functools.lru_cache(128)(lambda key: b"x" * (1 << 20)), itertools.count()
    assert_no_growth(lambda: render(next(keys)))


def test_noise_that_pytest_would_keep(assert_no_growth):
    def chatter():
        print("served " * 100)
        logging.getLogger("app").warning("slow " * 100)
        warnings.warn("old " * 100, DeprecationWarning, stacklevel=1)

    assert_no_growth(chatter)


def test_within_budget(assert_no_growth):
    kept = []
    growth = assert_no_growth(lambda: kept.append(b"x" * (100 << 10)), calls=300, warmup=7, max_per_call="200K")
    assert len(kept) == 307
    assert growth.calls == 300
    assert 70 << 10 < growth.bytes_per_call < 130 << 10
