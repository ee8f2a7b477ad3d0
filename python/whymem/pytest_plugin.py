"""The option --whymem, which reports memory by test, and the fixture assert_no_growth, which fails if memory grows.

The probe must be loaded as a process starts. So with the option pytest starts again under `whymem tests`. A test that
uses the fixture runs, once, in a child pytest under `whymem run`, and the parent reports its outcome. A suite with
neither imports only this file.
"""

import os
from typing import TYPE_CHECKING, Generator, List

import pytest

if TYPE_CHECKING:
    from whymem._calls import GrowthCheck

FIXTURE = "assert_no_growth"
CHILD_PLUGIN = "whymem-child"
SETTINGS_VARIABLE = "WHYMEM_PYTEST_SETTINGS"
ADDRESS_VARIABLE = "WHYMEM_SUITE_SOCKET"


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("whymem")
    group.addoption("--whymem", action="store_true", help="show which tests leave memory, and which peak highest")
    group.addoption("--whymem-output", metavar="PATH", help="with --whymem, the new file or the folder to record to")


# Outermost, so that nothing is captured yet, and no conftest.py has run.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: "pytest.Config") -> Generator[None, None, None]:
    is_asked = getattr(early_config.known_args_namespace, "whymem", False) or ADDRESS_VARIABLE in os.environ
    if is_asked and SETTINGS_VARIABLE not in os.environ:
        from whymem._suite_start import start

        start(early_config)
    yield


def pytest_configure(config: "pytest.Config") -> None:
    # Where a conftest.py names this plugin, the hook above came too early for it.
    if config.getoption("whymem", False) or ADDRESS_VARIABLE in getattr(config, "workerinput", ()):
        from whymem._suite_start import start_late

        start_late(config)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: "pytest.Config") -> None:
    # Removed, so that a pytest which the test itself starts does not act as our child.
    settings = os.environ.pop(SETTINGS_VARIABLE, None)
    if settings:
        from whymem._pytest_child import Child

        config.pluginmanager.register(Child(config, settings), CHILD_PLUGIN)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: "pytest.Config", items: "List[pytest.Item]") -> None:
    users = [item for item in items if FIXTURE in getattr(item, "fixturenames", ())]
    if users and not config.pluginmanager.has_plugin(CHILD_PLUGIN):
        from whymem._pytest_parent import Delegate

        config.pluginmanager.register(Delegate(users))


@pytest.fixture
def assert_no_growth(request: "pytest.FixtureRequest") -> "GrowthCheck":
    """Call a function again and again, and fail with whymem's diagnosis if memory grows, children's included.

    assert_no_growth(function, *, calls=None, warmup=3, max_per_call=0, max_seconds=30)
    """
    from whymem._calls import GrowthCheck

    child = request.config.pluginmanager.get_plugin(CHILD_PLUGIN)
    if child is None:
        message = f"name {FIXTURE} among the arguments of the test or of a fixture, so that whymem can start the test"
        pytest.fail(message, pytrace=False)
    return GrowthCheck(child.channel)
