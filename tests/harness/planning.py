"""A pytest plugin that picks the cases of a cross product, and lets more tests run at once than there are cores."""
import collections
import itertools
import re

import pytest
from marks import EXHAUSTIVE
from simnode import Host

TIMED_WORKERS = 3
UNTIMED_NICENESS = 5
FIGURE_OUT_OF_BOUNDS = re.compile(r"assert .*(±|[\d)] [<>]=? -?[\d(])")


def sample(cases, size):
    """Few of one test's cases that still have every combination of `size` values."""
    def combinations(case):
        values = [(name, repr(value)) for name, value in case.callspec.params.items()]
        return set(itertools.combinations(values, size))

    missing, kept = set().union(*map(combinations, cases)), []
    while missing:
        kept.append(max(cases, key=lambda case: len(combinations(case) & missing)))
        missing -= combinations(kept[-1])
    return kept


def left_out(config, items):
    """A case that is asked for by name always runs."""
    products = collections.defaultdict(list)
    for item in items:
        mark = item.get_closest_marker("sampled")
        if mark and not EXHAUSTIVE and not any(word.endswith(item.nodeid) for word in config.args):
            products[item.function, mark.args[0]].append(item)
    return {case for (_, size), cases in products.items() for case in set(cases) - set(sample(cases, size))}


def shared_fixtures(item):
    """Each worker would make these anew, such as a file's HTCondor pool."""
    return sorted(name for name, definitions in item._fixtureinfo.name2fixturedefs.items()
                  if definitions[-1].scope == "module" and name != "make_machine")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With --dist loadgroup, one worker runs a whole group, and the groups start in the order of the items."""
    dropped, turns = left_out(config, items), itertools.cycle(range(TIMED_WORKERS))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
    for item in items:
        if names := shared_fixtures(item):
            item.add_marker(pytest.mark.xdist_group("-".join([item.path.stem, *names])))
        elif item.get_closest_marker("timed"):
            item.add_marker(pytest.mark.xdist_group(f"timed{next(turns)}"))

    # The longest first, so that no worker is left alone at the end.
    items.sort(key=lambda item: (not item.get_closest_marker("timed"), "make_machine" not in item.fixturenames,
                                 not item.get_closest_marker("xdist_group")))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    Host.niceness = 0 if item.get_closest_marker("timed") else UNTIMED_NICENESS


def pytest_addoption(parser):
    parser.addoption("--retry-list", help="the file that lists timed tests to run again, alone")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A busy host may spoil a figure, but a fault spoils it on a quiet one too. Any other failure is final."""
    report, path = (yield).get_result(), item.config.getoption("--retry-list")
    if path and report.when == "call" and report.failed and item.get_closest_marker("timed"):
        message = call.excinfo.exconly().partition("\n")[0]
        if FIGURE_OUT_OF_BOUNDS.search(message):
            with open(path, "a") as retries:
                print(f"{item.path}::{item.name}", file=retries)
            report.outcome, report.wasxfail = "skipped", f"it will run again alone, after: {message}"
