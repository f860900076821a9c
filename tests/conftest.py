"""Fixtures for every test. Rigs are imported where they are used, so a quick test loads no browser."""

import os
import signal

import pytest
from rigs import invariants
from rigs.processes import Scripts, is_personal
from rigs.provider import Provider

import teamnb

# A shell starts a background job with SIGINT ignored, and the tests of interrupts would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def home(tmp_path):
    """This test's TEAMNB_HOME. It does not exist until something makes it."""
    return tmp_path / ".teamnb"


@pytest.fixture(autouse=True)
def _isolated(home, tmp_path, monkeypatch):
    for variable in list(filter(is_personal, os.environ)):
        monkeypatch.delenv(variable)
    monkeypatch.setenv("TEAMNB_HOME", str(home))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def provider():
    """A strict model server. Sending it an invalid request fails the test, unless `refused` is cleared."""
    with Provider() as provider:
        yield provider
    if reasons := [request.reason for request in provider.refused if not request.overflow]:
        pytest.fail("The provider refused invalid requests:\n" + "\n".join(reasons), pytrace=False)


@pytest.fixture
def scripts(home, tmp_path):
    with Scripts(home, tmp_path) as scripts:
        yield scripts


@pytest.fixture
def kernel(home, tmp_path):
    from rigs.kernel import Kernel

    with Kernel(home, tmp_path) as kernel:
        yield kernel


@pytest.fixture(scope="session")
def lab():
    """JupyterLab, one for each pytest process. Notebooks that a test opens are closed after it."""
    from rigs.lab import Lab

    with Lab() as lab:
        yield lab


@pytest.fixture(autouse=True)
def _notebooks_closed(request):
    if "lab" not in request.fixturenames:
        yield
        return
    lab = request.getfixturevalue("lab")
    shared = list(lab.notebooks)
    yield
    for notebook in [notebook for notebook in lab.notebooks if notebook not in shared]:
        lab.close(notebook)


@pytest.fixture(scope="session")
def cluster():
    """A Dask scheduler and two worker processes on loopback, one set for each pytest process."""
    from rigs.cluster import Cluster

    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def executor(request):
    """What to give as `cluster=`: None, or a Dask client in a test that is marked `cluster`."""
    if not request.node.get_closest_marker("cluster"):
        yield None
        return
    cluster = request.getfixturevalue("cluster")
    yield cluster.client
    cluster.restore()


@pytest.fixture
def hub(home, executor):
    """A hub whose store must still keep every invariant when the test is over."""
    with teamnb.Hub(home, cluster=executor, retry_delay=0.01, agent_message_gap=0) as hub:
        yield hub
    invariants.check(home)


@pytest.fixture
def room(hub):
    return hub.room("Lab")


@pytest.fixture
def model(request, provider, monkeypatch):
    """Arguments of `room.add` for a model on the strict provider. `rigs.models.every_format` varies the format."""
    from rigs.models import arguments_for

    format = getattr(request, "param", "chat")
    if format != "chat" and request.node.get_closest_marker("cluster"):
        request.getfixturevalue("cluster").set_environment(provider.environment)
    return arguments_for(format, provider, monkeypatch)


@pytest.fixture
def parties(hub, room, tmp_path):
    """`hub`, served on loopback. `parties.guest("bob")` is `room` as an admitted member on another machine has it."""
    from rigs.parties import Parties

    with Parties(hub, room, tmp_path) as parties:
        yield parties


@pytest.fixture
def elsewhere(tmp_path):
    """Opens a replay in a new home each time."""
    hubs = []

    def replay(name="Lab", file="lab.teamnb", settings=None, **options):
        hubs.append(teamnb.Hub(tmp_path / f"home-{len(hubs)}", retry_delay=0, agent_message_gap=0, **settings or {}))
        return hubs[-1].room(name, replay=file, **options)

    yield replay
    for hub in hubs:
        hub.close()
        invariants.check(hub.home)
