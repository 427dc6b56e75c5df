"""The sources keep the layers that docs/architecture.md describes."""
import collections
import graphlib
import re
import subprocess

import pytest

from simnode import PROGRAMS, ROOT

# Each may use only those before it. A folder that is not listed is in the layer of its parent.
CORE = [f"shim/core/{name}" for name in "base gpu config scheduler state setup child".split()]
LIBRARY = ["shim/abi", *CORE, *(f"shim/{name}" for name in """
    hook job job/view job/memory job/time api trace follow programs start""".split())]
COMMAND = ["shim/abi", *CORE, *(f"tools/{name}" for name in "util query records launch elf".split()), "tools"]


def sources(pattern):
    return sorted(path.relative_to(ROOT) for top in ("shim", "tools") for path in (ROOT / top).rglob(pattern))


def layer(path, layers):
    """The position of the file's layer, or None if it is in none."""
    return next((layers.index(str(folder)) for folder in path.parents if str(folder) in layers), None)


def links(files):
    """Each pair of files whose first uses a symbol that the second defines."""
    objects = {str(PROGRAMS.parent / "obj" / path.with_suffix(".o")): path for path in files}
    table = subprocess.run(["nm", "--extern-only", "--portability", "--print-file-name", *objects],
                           check=True, capture_output=True, text=True).stdout
    symbols = [(objects[name], symbol, kind) for name, symbol, kind in re.findall(r"^(.*): (\S+) (\w)", table, re.M)]
    homes = {symbol: path for path, symbol, kind in symbols if kind not in "Uw" and symbol.startswith("sg_")}
    return {(path, homes[symbol]) for path, symbol, kind in symbols if kind in "Uw" and symbol in homes}


def includes(files):
    for path in files:
        for name in re.findall(r'^#include "(.*)"', (ROOT / path).read_text(), re.M):
            places = (ROOT / folder / name for folder in (path.parent, "shim", "tools"))
            yield path, next(place for place in places if place.exists()).relative_to(ROOT)


def uses(layers):
    files = [path for path in sources("*.[ch]") + sources("*.def") if layer(path, layers) is not None]
    return links(path for path in files if path.suffix == ".c") | set(includes(files))


def cycle(edges):
    graph = graphlib.TopologicalSorter()
    for user, used in edges:
        if user != used:
            graph.add(str(user), str(used))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_every_source_is_in_a_layer():
    assert [path for path in sources("*.[ch]") if layer(path, LIBRARY + COMMAND) is None] == []


@pytest.mark.parametrize("layers", [LIBRARY, COMMAND], ids=["library", "command"])
def test_a_folder_uses_only_those_before_it(layers):
    edges = uses(layers)
    assert len(edges) > 500
    assert [f"{user} uses {used}" for user, used in sorted(edges)
            if layer(used, layers) is None or layer(used, layers) > layer(user, layers)] == []
    assert cycle((user.parent, used.parent) for user, used in edges) is None


def test_the_files_of_the_job_form_no_cycle():
    assert cycle(links(path for path in sources("*.c") if path.is_relative_to("shim/job"))) is None


def test_no_tag_names_two_types():
    homes = collections.defaultdict(list)
    for path in sources("*.[ch]"):
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", (ROOT / path).read_text()):
            homes[tag].append(str(path))
    assert {tag: paths for tag, paths in homes.items() if len(paths) > 1} == {}


def test_the_lists_of_tests_name_only_tests_that_exist():
    lines = [line for name in ("core.txt", "sanitizers/address.txt", "sanitizers/thread.txt")
             for line in re.findall(r"^(test_\w+\.py)(?:::(\w+))?", (ROOT / "tests" / name).read_text(), re.M)]
    assert [test for file, test in lines
            if test and f"def {test}(" not in (ROOT / "tests/e2e" / file).read_text()] == []
