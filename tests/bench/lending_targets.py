"""What an owner feels of backfill, how soon a change takes effect, and parking under stress."""
import os
import time

from contest import Player, clock, sleep, start_all
from lending import take_turns
from report import Report
from simnode import STANDIN_OPENCL, Node, finish

SLOWNESS = 20
APIS = [("cudart", "cudart", "cuda-client"), ("hip7", "hip7", "hip-client"), ("opencl", "driver", "cl-client")]
SATURATING = {"1 ms": "--kernel-us 1000 --sync-every 1000", "0.1 ms": "--kernel-us 100 --sync-every 1000"}
REQUESTS = {"one kernel": "--kernel-us 5000", "five": "--kernel-us 1000 --sync-every 5"}


def owner_beside(node: Node, client: str, backfill: str, verb: str, seconds: float) -> tuple[dict, float, float]:
    """The owner's own figures, and the parts of the card that it and the backfill truly had meanwhile."""
    owner = node.start_job("0", client, *verb.split(), "--seconds", seconds, "--pause",
                           env={**STANDIN_OPENCL, "RIG_JOB": "owner"})
    assert owner.stdout.readline() == "ready\n"
    names, _ = start_all(node, [Player(client, "--class backfill", backfill)] if backfill else [], settle=0.3)
    print(file=owner.stdin, flush=True)
    sleep(node, 0.1)
    before, start = node.truths(), clock(node)
    sleep(node, seconds - 0.15)
    after, took = node.truths(), clock(node) - start
    figures = finish(owner).figures
    node.close()
    parts = [(after[name]["busy_s"] - before[name]["busy_s"]) / took for name in ["owner", *names]]
    return figures, parts[0], sum(parts[1:])


def measure_backfill(report: Report) -> None:
    report.heading("An owner's 5 ms request every 35 ms, beside saturating backfill "
                   "(targets: +2 ms in the median, +4 ms at worst, 80% of the idle time harvested)")
    for name, stack, client in APIS:
        for request, kernels in [("one kernel", "1 ms"), ("five", "1 ms"), ("one kernel", "0.1 ms")]:
            label = f"{name}, {request}, beside {kernels}"
            if not report.wants(label):
                continue
            verb = f"requests 35 {REQUESTS[request]}"
            alone, _, _ = owner_beside(report.node(stack, slow=SLOWNESS), client, "", verb, 0.3)
            beside, owners, backfills = owner_beside(report.node(stack, slow=SLOWNESS), client, SATURATING[kernels],
                                                     verb, 1.5)
            median, worst = (beside[key] - alone["median_ms"] for key in ("median_ms", "worst_ms"))
            harvest = 100 * backfills / (1 - owners)
            report.row(label, f"median {median:+.2f} ms  worst {worst:+.2f} ms  harvest {harvest:.1f}%",
                       median <= 2 and worst <= 4 and harvest >= 80)
    report.heading("A busy owner's throughput beside saturating backfill, against alone (target: 99%)")
    for name, stack, client in APIS:
        for habit in ("--kernel-us 1000 --sync-every 20", "--kernel-us 20"):
            label = f"{name}, busy, {habit}"
            if report.wants(label):
                alone, beside = (owner_beside(report.node(stack, slow=SLOWNESS), client, backfill, f"burn {habit}", 0.6)
                                 for backfill in ("", SATURATING["1 ms"]))
                kept = 100 * beside[0]["kernels"] / alone[0]["kernels"]
                report.row(label, f"{kept:.1f}%, and backfill had {100 * beside[2]:.1f}% of the card", kept >= 99)


def work_after(node: Node, name: str, *command: str) -> float:
    """The GPU time that the job gets from the command's return until it has next to none, in ms."""
    node.tool(*command)
    start = busy = node.truth(name)["busy_s"]
    while True:
        sleep(node, 0.05)
        before, busy = busy, node.truth(name)["busy_s"]
        if busy - before < 0.005:
            return 1000 * (busy - start)


def measure_control(report: Report) -> None:
    report.heading("GPU time that a saturating job still gets after a change (target: 100 ms, plus 20 ms queued)")
    for name, stack, client in APIS:
        for command in ("pause", "set --limit 1%", "set --class backfill"):
            label = f"{name}, {command}"
            if not report.wants(label):
                continue
            node, (verb, *options) = report.node(stack, slow=4), command.split()
            (job, *_), _ = start_all(node, [Player(client)] * (2 if "class" in command else 1), settle=0.3)
            milliseconds = work_after(node, job, verb, job, *options)
            node.close()
            report.row(label, f"{milliseconds:.0f} ms", milliseconds <= 120)


def measure_parking(report: Report) -> None:
    cycles, seed = int(os.environ.get("BENCH_CYCLES", 1000)), int(os.environ.get("BENCH_SEED", time.time()))
    report.heading(f"Parking with random kills and a racing neighbour, seed {seed} (target: no job and no byte lost)")
    node = report.node("driver")
    try:
        counts = take_turns(node, cycles, seed)
    finally:
        node.close()
    report.row("three jobs, room for one", f"{counts['restores']} restores, {counts['kills']} kills", True)
