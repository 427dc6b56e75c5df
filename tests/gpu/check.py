"""Checks slotgpu on this machine's GPUs, which should be idle, and writes a report."""
from __future__ import annotations

import argparse
import collections
import contextlib
import platform
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "harness"))

import driver_files  # noqa: E402
import harm_checks  # noqa: E402
import lending_checks  # noqa: E402
import memory_checks  # noqa: E402
import sharing_checks  # noqa: E402
import time_checks  # noqa: E402
import view_checks  # noqa: E402
from findings import FAIL, NOTE, OK, SKIP, Cases, Finding, Skip, need  # noqa: E402
from gpu_node import GpuNode  # noqa: E402

# The riskiest first: what would harm a program, then what the simulator only guesses about a card.
CHECKS: dict[str, Callable[[GpuNode], Cases]] = {check.__name__.replace("_", "-"): check for check in (
    harm_checks.deadlocks, harm_checks.hazards, sharing_checks.timestamps, sharing_checks.neighbours,
    lending_checks.parking, lending_checks.backfill, lending_checks.control,
    sharing_checks.limits, sharing_checks.weights, time_checks.kernel_lengths, time_checks.driver_busy_time,
    memory_checks.unnamed_memory, memory_checks.card_size, time_checks.ways, time_checks.waiting,
    memory_checks.allocator_caps, view_checks.view, view_checks.other_views, view_checks.guard,
    time_checks.killed_job, memory_checks.killed_process, sharing_checks.lost_holder, harm_checks.launch_cost,
    time_checks.framework_time, memory_checks.framework_memory, harm_checks.framework_results,
    lending_checks.framework_parking,
)}

CASE_SECONDS = 60
NOTHING_PASSED = 77
MEANINGS = {OK: "passed", FAIL: "failed", SKIP: "could not run", NOTE: "measured but not judged"}


class OutOfTime(Exception):
    pass


@contextlib.contextmanager
def time_limit(deadline: float) -> Iterator[None]:
    """Ends a case that hangs, or that would pass the deadline."""
    seconds = min(CASE_SECONDS, deadline - time.monotonic())

    def expire(*_: object) -> None:
        raise OutOfTime(f"no answer in {seconds:.0f} s; the check's later cases were not run")

    if seconds <= 0:
        raise OutOfTime("not run, as the time limit has passed")
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Report:
    """Prints each line. The file is whole after each, as a machine may be lost at any moment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[str] = []
        self.appendix: list[str] = []
        self.counts: collections.Counter[str] = collections.Counter()

    def add(self, line: str, is_last: bool = False) -> None:
        print(line, flush=True)
        self.lines.append(line)
        end = [] if is_last else ["", "The run did not finish."]
        self.path.write_text("\n".join(self.lines + end + self.appendix) + "\n", encoding="utf-8")

    def add_finding(self, label: str, finding: Finding) -> None:
        self.counts[finding.verdict] += 1
        self.add(f"  {finding.verdict:4}  {label}: {finding.text}")


def run_check(node: GpuNode, cases: Cases, deadline: float, report: Report) -> None:
    """A case that fails does not hide the next. One that hangs does, or it would take the other checks' time."""
    label = ""
    while True:
        label = "the rest" if label else "all"
        try:
            with time_limit(deadline):
                label, case = next(cases)
                finding = case()
        except StopIteration:
            return
        except Skip as reason:
            finding = Finding(SKIP, str(reason))
        except OutOfTime as reason:
            report.add_finding(label, Finding(FAIL, str(reason)))
            return
        except Exception as error:
            finding = Finding(FAIL, f"{type(error).__name__}: {error}")
        finally:
            node.clean_up()
        report.add_finding(label, finding)


def describe(node: GpuNode, kind: str, report: Report) -> None:
    commit = Path(__file__).with_name("commit")
    report.add(f"{node.run(node.tool, '--version').out.strip()} on {kind}")
    if commit.exists():
        report.add(f"built from {commit.read_text().strip()}")
    report.add(f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}, {platform.platform()}, "
               f"Python {platform.python_version()}")


def prepare(node: GpuNode, report: Report) -> Cases:
    """The driver's files come first, as they matter most where no card is found."""
    def dump() -> Finding:
        report.appendix += ["", "The driver's files"]
        report.appendix.extend(driver_files.sections(node))
        return Finding(NOTE, "at the end of the report")

    def find() -> Finding:
        node.find_gpus()
        if not node.gpus:
            return Finding(FAIL, "; ".join(["none that CUDA or HIP can use", *node.unusable_clients]))
        return Finding(NOTE, f"{len(node.gpus)} x {node.gpus[0]['name']}, through "
                       + " and ".join(client.name for client in node.clients))

    def keep_open() -> Finding:
        node.keep_cards_open()
        return Finding(NOTE, "the cards are held open, which has the same effect")

    yield "the driver's files", dump
    yield "cards", find
    if node.gpus and node.is_nvidia:  # of the clients for HIP, only one is meant to fit
        yield "persistence mode", keep_open
        need(not node.unusable_clients, f"a newer driver for {'; '.join(node.unusable_clients)}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the checks whose names contain one of these")
    parser.add_argument("--list", action="store_true", help="list the checks, in their order")
    parser.add_argument("--quick", action="store_true", help="short runs, whose figures of time are not judged")
    parser.add_argument("--report", type=Path, default="gpu-report.txt", metavar="FILE", help="default: %(default)s")
    parser.add_argument("--time-limit", type=float, default=465, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.names:
        if not any(name in check for check in CHECKS):
            parser.error(f"no check's name contains '{name}'; --list shows them")
    return options


def run_all(node: GpuNode, names: list[str], seconds: float, report: Report) -> None:
    start = time.monotonic()
    kind = "a SIMULATED node" if node.is_simulated else "hardware"
    describe(node, kind, report)
    run_check(node, prepare(node, report), start + seconds, report)
    for name in names if node.gpus else []:
        report.add(f"\n{name}, at {time.monotonic() - start:.0f} s: {summary(name)}")
        run_check(node, CHECKS[name](node), start + seconds, report)
    counts = ", ".join(f"{report.counts[verdict]} {meaning}" for verdict, meaning in MEANINGS.items())
    report.add(f"\nOn {kind}, in {time.monotonic() - start:.0f} s: {counts}.", is_last=True)


def summary(name: str) -> str:
    return (CHECKS[name].__doc__ or "").partition("\n")[0]


def main() -> int:
    options = parse_options()
    names = [check for check in CHECKS if any(name in check for name in options.names or [""])]
    if options.list:
        print("\n".join(f"{name:18} {summary(name)}" for name in names))
        return 0
    report = Report(options.report)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with tempfile.TemporaryDirectory() as directory:
        node = GpuNode(Path(directory), options.programs.resolve(), options.quick)
        try:
            run_all(node, names, options.time_limit, report)
        except OSError as error:
            sys.exit(f"run: {error}")
        finally:
            node.clean_up()
    print(f"The report is {options.report}.")
    return 1 if report.counts[FAIL] else 0 if report.counts[OK] else NOTHING_PASSED


if __name__ == "__main__":
    sys.exit(main())
