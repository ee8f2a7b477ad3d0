import pytest


def pytest_addoption(parser):
    parser.addoption("--journal", help="a file in which tests note what ran")


@pytest.fixture
def note(request):
    def write(word):
        with open(request.config.getoption("journal"), "a") as journal:
            print(word, file=journal)

    return write
