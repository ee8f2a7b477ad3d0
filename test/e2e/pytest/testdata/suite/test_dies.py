import os
import signal

import pytest
import shop


@pytest.mark.parametrize("page", range(12))
def test_render(page):
    assert shop.render(page)


def test_tiny():
    pass


def test_killed():
    os.kill(os.getpid(), signal.SIGKILL)
