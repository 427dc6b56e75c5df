"""Fixtures for the tests that run real programs."""
import os
import signal

import machine
import pytest
from simnode import STACKS, Host, Node, why_missing

pytest_plugins = ["planning"]


def require(*parts):
    for part in parts:
        reason = why_missing(part)
        if reason:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {part}: {reason}")


def pytest_configure():
    """A shell starts its background commands with these ignored, and every job would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        require(*mark.args)


@pytest.fixture(scope="session", autouse=True)
def share_among_workers(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    Node.shared = own if worker_id == "master" else own.parent


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path)
    yield made
    made.close()


@pytest.fixture
def make_node(tmp_path_factory):
    require("sim")
    nodes = []

    def make(amd=0, nvidia=0, hip=5):
        require(*STACKS[f"hip{hip}"].parts if amd else (), *("cuda", "nvml") if nvidia else ())
        nodes.append(Node(tmp_path_factory.mktemp("node"), amd, nvidia, hip))
        return nodes[-1]

    yield make
    for made in nodes:
        made.close()


@pytest.fixture
def nvidia(make_node):
    return make_node(nvidia=4)


@pytest.fixture
def amd(make_node):
    return make_node(amd=4)


@pytest.fixture(params=STACKS)
def stack(request):
    """Every stack, or those that the test names with `parametrize(..., indirect=True)`."""
    require(*STACKS[request.param].parts)
    return STACKS[request.param]


@pytest.fixture
def node(make_node, stack):
    """Four GPUs of the stack's vendor."""
    return make_node(hip=stack.hip, **{stack.vendor: 4})


@pytest.fixture(scope="module")
def make_machine(tmp_path_factory):
    """Machines last until the end of the test file."""
    require(*machine.PARTS)
    made = []

    def make(amd=0, nvidia=0):
        made.append(machine.Machine(tmp_path_factory.mktemp("machine"), amd, nvidia))
        return made[-1]

    yield make
    for one in made:
        one.close()
