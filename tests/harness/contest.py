"""Runs jobs side by side on a simulated node's first card, and measures them while all are at work."""
import os
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from simnode import STANDIN_OPENCL, Node

QUIET_PERCENT = 5
HIP_7_LOADER = "ld-linux-x86-64\n"


@dataclass
class Player:
    client: str
    options: str = ""  # of `run`
    burn: str = "--kernel-us 1000 --sync-every 20"
    env: dict = field(default_factory=dict)
    user: int = None

    def start(self, node, name):
        return node.start_job(f"0 --job {name} {self.options}", self.client, "burn", "--seconds", 600,
                              *self.burn.split(), env={**STANDIN_OPENCL, "RIG_JOB": name, **self.env}, user=self.user)


def job_pid(name):
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if (path / "comm").read_text().endswith(("-client\n", HIP_7_LOADER)) and \
                    f"RIG_JOB={name}\0".encode() in (path / "environ").read_bytes():
                return int(path.name)
        except OSError:
            pass


def clock(node: Node) -> float:
    """The time as the node's processes see it."""
    return time.monotonic() / node.slow


def sleep(node: Node, seconds: float) -> None:
    time.sleep(seconds * node.slow)


def wait_until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)


def start_all(node, players, settle=1, one_by_one=False):
    names, processes = [f"job-{uuid.uuid4().hex[:8]}" for _ in players], []
    for player, name in zip(players, names):
        processes.append(player.start(node, name))
        wait_until(lambda: not one_by_one or node.truth(name)["busy_s"], "a job's first kernel")
    wait_until(lambda: all(node.truth(name)["busy_s"] for name in names), "every job's first kernel")
    sleep(node, settle)  # for any debt from the start to be paid
    return names, processes


def stolen_seconds():
    """The CPU time that a hypervisor has taken from this machine."""
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[8]) / os.sysconf("SC_CLK_TCK")


def snapshot(node, names):
    records, recorded_at = node.records_from_outside(), clock(node)
    table, true_at = node.truths(), clock(node)
    gpus = {record["job"]: record["gpus"][0] for record in records}
    return [{"true": (table[name]["busy_s"], true_at), "stolen": (stolen_seconds() / node.slow, true_at),
             **{key: (gpus[name][f"{key}_seconds"], recorded_at) for key in ("gpu", "contended", "held_back")}}
            for name in names]


def percentages(before, after):
    return [{key: 100 * (new[key][0] - old[key][0]) / (new[key][1] - old[key][1]) for key in new}
            for old, new in zip(before, after)]


def measure(node, names, seconds, patience=0):
    """For each job, percentages of the time: the truth, the record's three figures, and the stolen CPU.

    A hypervisor that takes the CPUs away stalls the simulated GPU too. So this waits up to `patience`
    seconds for a window with little stolen time, and else takes the one with the least.
    """
    snapshots, windows = [snapshot(node, names)], []
    while not windows or (len(windows) <= patience and windows[-1][0]["stolen"] > QUIET_PERCENT):
        sleep(node, 1)
        snapshots.append(snapshot(node, names))
        if len(snapshots) > seconds:
            windows.append(percentages(snapshots[-1 - seconds], snapshots[-1]))
    return min(windows, key=lambda window: window[0]["stolen"])


def contest(node, players, seconds, patience=0):
    names, _ = start_all(node, players)
    sleep(node, 2 if patience else 0)  # a benchmark waits out the debt of a client's calibration too
    figures = measure(node, names, seconds, patience)
    node.close()
    return figures


def one_window(node: Node, players: list[Player], settle: float, seconds: float,
               one_by_one: bool = False) -> list[dict[str, float]]:
    """As `contest`, where the slow clock or long kernels make a busy host matter little."""
    names, _ = start_all(node, players, settle, one_by_one)
    before = snapshot(node, names)
    sleep(node, seconds)
    figures = percentages(before, snapshot(node, names))
    node.close()
    return figures
