import pytest
import shop


@pytest.fixture(scope="module")
def service():
    return shop.Service()


@pytest.mark.parametrize("page", range(10))
def test_render(page):
    assert shop.render(page)


@pytest.mark.parametrize("number", range(12))
def test_handle(service, number):
    service.handle()


@pytest.mark.parametrize("event", range(400))
def test_audit(event):
    shop.audit(event)


def test_render_home():
    assert shop.render("home")


def test_decode():
    shop.decode()


class TestExport:
    def setup_method(self):
        self.rows = b"r" * (5 * shop.MIB)  # kept with the instance

    @pytest.mark.parametrize("kind", ["csv", "json", "xml"])
    def test_export(self, kind):
        assert self.rows


@pytest.mark.parametrize("size", [20, 120])
def test_sort(size):
    assert b"s" * (size * shop.MIB)  # the peak
