"""Memory stays higher after each of these, and none of them leaks."""

import gc
import mmap

import pytest
import shop

RESERVED = []


@pytest.fixture(scope="session")
def dataset():
    return b"d" * (40 * shop.MIB)  # the session's data


@pytest.fixture(scope="module")
def connection():
    state = {}
    yield state
    state.clear()


@pytest.fixture
def batch():
    return b"b" * (16 * shop.MIB)


@pytest.mark.parametrize("number", range(4))
def test_fixtures(dataset, connection, batch, number):
    connection.setdefault("loaded on first use", b"c" * (20 * shop.MIB))


def test_lazy_import():
    import tables

    assert tables.TABLE


@pytest.mark.parametrize("number", range(20))
def test_bounded_cache(number):
    assert shop.thumbnail(number)


def test_slack():
    blocks = [b"f" * (2000 + number % 2) for number in range(20_000)]
    RESERVED.append(blocks[::200])


def test_untouched():
    RESERVED.append(mmap.mmap(-1, 512 * shop.MIB, flags=mmap.MAP_PRIVATE))


@pytest.mark.parametrize("number", range(4))
def test_output(number):
    print("o" * (4 * shop.MIB))


@pytest.mark.xfail(strict=True)
def test_failure():
    local = b"l" * (16 * shop.MIB)
    assert len(local) == 0


def test_garbage():
    gc.disable()
    cycle = [b"g" * (32 * shop.MIB)]
    cycle.append(cycle)
