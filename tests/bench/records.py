"""What a long history and a crowded state directory cost."""
import os
import subprocess

from history import keep_history, lines, multiply_ledger
from made_up import job, profiled
from simnode import TOOL, clean_environment

RECORDS = 1000000
TARGET_SECONDS = 8
TARGET_MB = 100


def cost(host, *arguments):
    """CPU seconds, and the peak of resident MB, which is never below this interpreter's."""
    process = subprocess.Popen([TOOL, *arguments], env=clean_environment(host.env), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure_history(report):
    report.heading(f"`usage` on {RECORDS:,} records (target: {TARGET_SECONDS} s and {TARGET_MB} MB)")
    host = report.host()
    history = keep_history(host)
    history.parent.mkdir()
    with open(history, "w") as file:
        for number in range(RECORDS):
            file.write(lines(job(number, user=f"user{number % 500}", wall_seconds=60 + number % 86400 / 8,
                                 start=f"2026-{number * 12 // RECORDS + 1:02}-{number % 28 + 1:02}T23:10:42Z",
                                 host=f"node{number % 101}",
                                 gpus=[profiled(number % 8, gpu_seconds=number % 5000 / 100)])))
    page = host.directory / "report.html"
    seconds, mb = cost(host, "report", "-o", page)
    report.row("report (target: 20 s and a file of 2 MB)",
               f"{seconds:5.2f} s {mb:4.0f} MB, {page.stat().st_size:,} bytes",
               seconds < 20 and page.stat().st_size < 2e6)
    for options in ("--by user", "--by gpu --since 2026-03-15 --until 2026-09-15", "--json", "--csv", "", "--classad"):
        seconds, mb = cost(host, "usage", *options.split())
        report.row(options or "the table", f"{seconds:5.2f} s {mb:4.0f} MB",
                   seconds < TARGET_SECONDS and mb < TARGET_MB)
    history.unlink()


def measure_state(report):
    report.heading("Ended jobs in the state directory, with one GPU each")
    for count in (1000, 10000):
        node = report.node("driver")
        node.job("0", "true")
        multiply_ledger(node.state, node.record()["run"], count)
        node.env.update(SLOTGPU_STATE_DIR=node.state, TMPDIR=node.directory)
        keep_history(node)
        cost(node, "usage")  # fills the page cache
        for command in ("usage", "top", "collect"):
            report.row(f"{command}, {count:,} jobs", "{:5.2f} s {:4.0f} MB".format(*cost(node, command)))
