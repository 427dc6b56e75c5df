"""Each way to submit and to wait, and with EXHAUSTIVE=1 each pair. `make bench` has the accuracy."""
from collections.abc import Callable

import pytest
from habits import APIS, Api, held_percent, new_name, on_free_cards, pair_options, run_job, ways
from marks import EXHAUSTIVE, if_exhaustive, timed
from simnode import STACKS, Node

HIP = "default blocking non-blocking per-thread destroyed exited-thread streams threads graph beside-capture".split()
CUDA = [*HIP, "extended", "cooperative"]
HSA = "multi single unsignalled queues threads beside-hip".split()
SUBMITS = {
    "driver": [*CUDA, "context", "green-context", "green-stream"], "cudart": CUDA,
    "hip5": HIP, "hip6": HIP, "hip7": HIP, "hsa5": HSA, "hsa6": HSA, "hsa7": HSA,
    "hsa-new": ["described", "counted"],
    "opencl": "default unflushed no-events out-of-order released queues threads".split(),
}

# Each other API lies on top of one of these, or is another release of it.
MAIN = ("driver", "hip7", "hsa6", "hsa-new", "opencl")

# A busy host spoils a figure now and then, but a fault of the meter spoils it every time.
TRIES = 3


def chosen_submits(name: str) -> list[str]:
    """The meter is in ROCr, whose every way is tested in each release. HIP 5 and 6 are slow to start."""
    return ["default", "per-thread", "graph"] if name in ("hip5", "hip6") and not EXHAUSTIVE else SUBMITS[name]


def cases(names):
    return pytest.mark.parametrize("name, submit", [
        pytest.param(name, submit, marks=[timed, pytest.mark.needs(*APIS[name].parts)])
        for name in names for submit in chosen_submits(name)])


def node_for(make_node, api: Api, cards: int) -> Node:
    stack = STACKS[api.stack]
    return make_node(hip=stack.hip, **{stack.vendor: cards})


def some_waits(found: dict[str, list[str]], name: str, submit: str) -> list[str]:
    """Deals out an API's ways to wait among the ways to submit that go with them."""
    dealt: dict[str, list[str]] = {each: [] for each in SUBMITS[name]}
    for wait in dict.fromkeys(wait for each in dealt for wait in found[each]):
        min((dealt[each] for each in dealt if wait in found[each]), key=len).append(wait)
    return dealt[submit] or found[submit][:1]


def faults(node: Node, waits: list[str], find_fault: Callable[[int, str], str]) -> dict[str, str]:
    """`find_fault` says what is wrong with a figure. Anything else that goes wrong raises, and is not tried again."""
    def lasting_fault(card, wait):
        for _ in range(TRIES):
            if not (fault := find_fault(card, wait)):
                break
        return fault

    return {wait: fault for wait, fault in zip(waits, on_free_cards(node, lasting_fault, waits)) if fault}


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.needs(*APIS[name].parts)) for name in APIS])
def test_the_table_has_every_way_of_the_clients(make_node, name):
    found = ways(node_for(make_node, APIS[name], 1), APIS[name])
    assert list(found) == (HSA if name == "hsa-new" else []) + SUBMITS[name]


@cases(APIS)
def test_a_job_runs_as_it_does_bare_and_is_billed_its_time(make_node, name, submit):
    api = APIS[name]
    node = node_for(make_node, api, 2)

    def bare_work_per_kernel(burn):
        job = new_name()
        figures = node.run(*api.command, *burn, "--seconds", 0.04, env={**api.env, "RIG_JOB": job}).figures
        return sum(node.truth(job, card)["busy_s"] for card in range(2)) / figures["kernels"]

    def find_fault(card, wait):
        burn = ["burn", "--duty", 50, "--rounds-per-us", 1000, *pair_options(submit, wait)]
        job = run_job(node, api, [card], [*burn, "--seconds", 0.3])
        figures, (true,), (recorded,) = job.result.figures, job.true, job.recorded
        assert (job.result.messages, job.record["degraded"]) == ([], False), wait
        assert job.true_seconds[0] / figures["kernels"] == pytest.approx(bare_work_per_kernel(burn), rel=0.2), wait

        # On a busy host, work is pending for longer than it runs.
        pending = job.percent(figures["busy_seconds"])
        if not true - 12 < recorded < max(true, pending) + 12:
            return f"recorded {recorded:.0f}% of a true {true:.0f}%, and the client waited for {pending:.0f}%"
        return f"it got {true:.0f}% of the 50% that it wanted" if true < 30 else ""

    found = ways(node, api)
    waits = found[submit] if EXHAUSTIVE and name in (*MAIN, "hip6") else some_waits(found, name, submit)
    assert faults(node, waits, find_fault) == {}


@cases([*MAIN, *if_exhaustive("cudart", "hip6")])
def test_a_limit_holds(make_node, name, submit):
    api = APIS[name]
    node = node_for(make_node, api, 3)

    def find_fault(card, wait):
        percent = held_percent(node, api, card, "--limit 30%", pair_options(submit, wait), settle=0.4, seconds=0.8)
        return "" if 22 < percent < 37 else f"it got {percent:.0f}%"

    # A blocking copy holds the driver's lock, and a sleep tells the driver nothing.
    hardest = ("async-copy", "sleep") if name == "driver" and (EXHAUSTIVE or submit == "default") else ()
    chosen = {*some_waits(ways(node, api), name, submit), *hardest}
    assert faults(node, sorted(chosen), find_fault) == {}
