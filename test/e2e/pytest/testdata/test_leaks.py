import multiprocessing
import threading
import time

import pytest


class Service:
    def __init__(self):
        self.history = []

    def handle(self, size):
        self.history.append(b"x" * size)  # the service's leak


@pytest.fixture
def service():
    return Service()


def test_fast(assert_no_growth, service):
    assert_no_growth(lambda: service.handle(1 << 20))


def test_slight(assert_no_growth, service):
    assert_no_growth(lambda: service.handle(10 << 10), calls=1000)


def test_over_budget(assert_no_growth, service):
    assert_no_growth(lambda: service.handle(1 << 20), calls=50, max_per_call="100K")


KEPT = []


def remember():
    KEPT.append(b"x" * (1 << 20))  # the worker's leak


def test_in_a_worker(assert_no_growth):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_no_growth(lambda: pool.apply(remember))


def test_threads(assert_no_growth):
    def start():
        threading.Thread(target=lambda _: time.sleep(600), args=[b"x" * (1 << 20)], daemon=True).start()

    assert_no_growth(start)


def test_processes(assert_no_growth):
    fork = multiprocessing.get_context("fork")
    assert_no_growth(lambda: fork.Process(target=time.sleep, args=[600], daemon=True).start(), calls=12)


def test_calls_that_are_held_up(assert_no_growth, service):
    def handle():
        service.handle(1 << 20)
        if len(service.history) == 60:
            time.sleep(4)

    assert_no_growth(handle, calls=58)
