"""The fixture assert_no_growth, which calls a function again and again and fails if memory grows.

The probe must be loaded as a process starts. So a test that uses the fixture runs, once, in a child pytest under
`whymem run`, and the parent reports its outcome. A suite without such a test imports only this file.
"""

import os
from typing import TYPE_CHECKING, List

import pytest

if TYPE_CHECKING:
    from whymem._calls import GrowthCheck

FIXTURE = "assert_no_growth"
CHILD_PLUGIN = "whymem-child"
SETTINGS_VARIABLE = "WHYMEM_PYTEST_SETTINGS"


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
