import os
import unittest

import pytest


@pytest.fixture
def resource(note):
    note("setup")
    yield
    note("teardown")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "file"
    path.write_text("still here")
    return path


def test_before(shared):
    assert shared.exists()


@pytest.mark.parametrize("word", ["a::b", "c d"])
def test_runs_once(assert_no_growth, resource, note, word, tmp_path):
    note(word)


def test_raises(assert_no_growth):
    print("said before the error")
    prices = iter(range(20))
    assert_no_growth(lambda: {19: 0}.get(next(prices), 1) or {}["no such price"])


def test_skips(assert_no_growth):
    pytest.skip("not today")


@pytest.mark.xfail(raises=KeyError, strict=True, reason="known")
def test_expected(assert_no_growth):
    assert_no_growth(lambda: {}["known"])


def test_dies(assert_no_growth):
    assert_no_growth(lambda: os._exit(0))


def test_async(assert_no_growth):
    async def handle():
        pass

    assert_no_growth(handle)


def test_few_calls(assert_no_growth):
    assert_no_growth(list, calls=2)


def test_asks_late(request):
    request.getfixturevalue("assert_no_growth")


class TestUnit(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def take(self, assert_no_growth):
        self.assert_no_growth = assert_no_growth

    def test_method(self):
        self.assertTrue(callable(self.assert_no_growth))


def test_after(shared):
    assert shared.read_text() == "still here"
