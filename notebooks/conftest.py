"""Under pytest, each notebook's kernel gets a temporary home and none of the user's teamnb settings."""

import os
import tempfile

import pytest

_homes = tempfile.TemporaryDirectory(prefix="teamnb-notebooks-")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    # nbval starts the kernel while it sets up the first cell, and its cells take no fixtures.
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TEAMNB_") and name != "TEAMNB_CACHE"]:
            patch.delenv(name)
        patch.setenv("TEAMNB_HOME", os.path.join(_homes.name, item.path.stem))
        return (yield)


def pytest_unconfigure():
    _homes.cleanup()
