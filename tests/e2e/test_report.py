"""`slotgpu report`, as headless Chromium shows it."""
import json
import math
import os
import pty
import re
import subprocess

import pytest
from browser import chromium, evaluate, tiles
from history import gpu, lines, record
from made_up import job, month, profiled
from pool import manual_commands
from simnode import GIB, TOOL, clean_environment

in_browser = pytest.mark.needs("browser")

TABLES = """
    const value = cell => cell.dataset.v ? Number(cell.dataset.v) : cell.textContent.trim();
    const tables = () => Object.fromEntries([...document.querySelectorAll('table')].map(
        table => [table.id, [...table.rows].slice(1).map(row => [...row.cells].map(value))]));
"""


def write(host, records, *options, **how):
    (host.directory / "past.jsonl").write_text(lines(*records))
    host.tool("report", "-o", "report.html", *options, "past.jsonl", env={"TZ": "UTC"}, **how)
    return host.directory / "report.html"


@in_browser
@pytest.mark.parametrize("period", [[], ["--since", "2026-11-10 12:00", "--until", "2026-11-20"]])
def test_its_totals_and_rows_equal_usages(host, period):
    odd = [record(1, parent="pool#101.0#1"), record(2, gpus=[]),
           record(3, gpus=[gpu(gpu_seconds=None, method=None)], user="user-a", start="2026-11-12T00:00:00Z")]
    page = write(host, [*month(), *odd, *month()], *period)
    tables = evaluate(host, page, TABLES + "return tables()")
    for key, table in [("user", "user"), ("group", "group"), ("model", "model"), ("day", "days")]:
        result = host.tool("usage", "--by", key, "--json", *period, "past.jsonl", env={"TZ": "UTC"})
        sums = map(json.loads, result.lines)
        expected = {each[key]: pytest.approx([each["gpu_hours_held"], each["gpu_seconds"] / 3600,
                                              each["gpu_hours_wasted"]]) for each in sums
                    if each["gpu_hours_wasted"] is not None}
        rows = {row[0]: row[2:5] for row in tables[table]}
        assert {name: rows[name] for name in expected} == expected and len(expected) > 2
    total = host.tool("usage", "--by", "user", *period, "past.jsonl", env={"TZ": "UTC"}).out.split("\ntotal")[1].split()
    assert tables["user"][-1][1] == int(total[0])
    assert [tiles(page)[name] for name in ("held", "used", "wasted")] == pytest.approx(
        list(map(float, total[1:4])), abs=0.006)


def test_capacity_and_what_sharing_would_free(host):
    day = {"start": "2026-11-10T00:00:00Z", "wall_seconds": 86400.0}
    page = write(host, [
        job(1, **day, gpus=[profiled(0, gpu_seconds=100.0)]),
        job(2, **day, gpus=[profiled(1, gpu_seconds=100.0, peak_memory_bytes=30 * GIB)]),
        job(3, **day, gpus=[profiled(3, gpu_seconds=80000.0)]),
        job(4, **day, host="other", gpus=[profiled(0, gpu_seconds=100.0, preallocator="vLLM")]),
        record(5, **day, host="old", gpus=[gpu(gpu_seconds=100.0)])], "--since", "2026-11", "--until", "2026-12")
    assert (tiles(page)["capacity"], tiles(page)["freeable"]) == (6 * 30 * 24, 21 + 12)
    assert "up to 21.0 more" in page.read_text() and page.read_text().count("gpus_minimum_memory = 4GB") == 2


@in_browser
def test_its_tables_sort_and_its_charts_have_each_day(host):
    found = evaluate(host, write(host, month()), TABLES + """
        const click = column => (document.querySelectorAll('#user thead button')[column].click(), tables().user);
        return {orders: [click(4), click(4), click(0)], jobs: tables().jobs,
                bars: ['capacity', 'held', 'used'].map(kind => [...document.querySelectorAll('g rect.' + kind)].map(
                    bar => bar.getBoundingClientRect().height)),
                fits: document.documentElement.scrollWidth <= innerWidth};""", "--window-size=700,900")
    most, least, names = ([row for row in order if row[0] != "Total"] for order in found["orders"])
    assert most == sorted(most, key=lambda row: -row[4]) == least[::-1] and names == sorted(names) != most
    assert all(order[-1][0] == "Total" for order in found["orders"]) and found["fits"]
    assert [len(bars) for bars in found["bars"]] == [30] * 3
    assert all(capacity > held > used > 0 for capacity, held, used in zip(*found["bars"]))
    wasted = sorted((sum(max(each["wall_seconds"] - card["gpu_seconds"], 0) for card in each["gpus"]) / 3600
                     for each in month()), reverse=True)
    assert [row[4] for row in found["jobs"]] == pytest.approx(wasted[:25]) and all(row[6] for row in found["jobs"])


@in_browser
def test_users_text_stays_text_and_nothing_is_fetched(host):
    names = ["<img src=x onerror=alert(1)>", "</script><script>document.title='x'</script>", "'\"&amp;<!--", "é名"]
    page = write(host, [job(number, user=name, group=name, short_id=name, first_message="secret", degraded=True,
                            gpus=[profiled(name=name, id=name, gpu_seconds=1.0, preallocator=name,
                                           largest_allocation_bytes=3 * GIB)]) for number, name in enumerate(names)])
    found = evaluate(host, page, TABLES + """return [tables(), document.title, document.scripts.length,
        document.querySelectorAll('img, link, [src], [href]').length]""")
    assert found[1:] == ["GPU use of the pool", 2, 0] and "secret" not in page.read_text()
    for table in ("user", "group", "model", "jobs"):
        assert {row[0] for row in found[0][table]} - {"Total"} == set(names)


@in_browser
def test_it_prints_on_a_few_pages(host):
    chromium(host, write(host, month()), "--print-to-pdf=report.pdf")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (host.directory / "report.pdf").read_bytes())) <= 6


def test_the_file_stays_small_whatever_the_records_hold(host):
    page = write(host, [record(number, user=f"{number}{'<' * 400}", group=f"{number}{'&' * 400}", wall_seconds=1e6,
                               start=f"{1971 + number}-01-01T00:00:00Z", gpus=[gpu(name=f"{number}{'>' * 400}")])
                        for number in range(2000)])
    assert page.stat().st_size < 2e6 and page.read_text().count("1500 others") == 3
    assert tiles(page)["held"] == pytest.approx(2000 * 1e6 / 3600)


def test_progress_shows_only_on_a_terminal(host):
    (host.directory / "past").write_text(lines(*map(record, range(10000))))
    assert host.tool("report", "-o", "report.html", "past").err == ""
    ours, theirs = pty.openpty()
    subprocess.run([TOOL, "report", "-o", "report.html", "past"], cwd=host.directory, stderr=theirs, check=True,
                   env=clean_environment(host.env))
    assert re.fullmatch(rb"read 10000 records\r +\r", os.read(ours, 100))


def test_bad_input_is_named_and_loses_nothing(host):
    page = write(host, [record(1)])
    before = page.read_text()
    assert "is as it was" in host.tool("report", "-o", page, "nowhere", status=1).err and page.read_text() == before
    assert "named like a history" in host.tool("report", "-o", "past.jsonl", status=2).err
    assert "needs a file" in host.tool("report", "past.jsonl", status=2).err
    assert "no/such.html" in host.tool("report", "-o", "no/such.html", "past.jsonl", status=1).err
    host.tool("report", "-o", page, "past.jsonl", "nowhere", status=1)
    assert "figures are too low" in page.read_text() and tiles(page)["held"] == 1
    assert "is empty" in host.tool("report", "-o", page, "--since", "2027-01", "past.jsonl").err
    assert "No job with a GPU" in page.read_text()


@pytest.mark.needs("gathering")
def test_the_manual_gathers_the_nodes_histories(host):
    """A script takes the place of ssh, and runs the far rsync in that node's directory."""
    for name, records in {"node1": [record(1)], "node2": [record(2, host="node2"), record(3, host="node2")]}.items():
        (host.directory / name).mkdir()
        (host.directory / name / "usage.jsonl").write_text(lines(*records))
        (host.directory / name / ".messages.1000").write_text("private")
    shell = host.directory / "shell"
    shell.write_text('#!/bin/sh\nnode=$1; shift\n'
                     f'eval "$(echo "$*" | sed "s|/var/lib/slotgpu|{host.directory}/$node|")"\n')
    shell.chmod(0o755)
    commands = manual_commands("Gathering the nodes' histories", "report")[0].replace("/srv", str(host.directory))

    def gather():
        host.run("sh", "-ec", commands, env={"RSYNC_RSH": shell, "nodes": "node1 node2",
                                             "PATH": f"{TOOL.parent}:{os.environ['PATH']}"})
        return tiles(host.directory / "november.html")["held"]
    assert gather() == 3 and not list(host.directory.glob("gpus/*/.messages*"))
    (host.directory / "node1/usage.jsonl").rename(host.directory / "node1/usage.jsonl.1")
    (host.directory / "node1/usage.jsonl").write_text(lines(record(4), record(5)))
    assert gather() == 5


def test_use_that_was_not_measured_is_never_shown_as_none(host):
    page = write(host, [job(1, gpus=[profiled(gpu_seconds=None, method=None)])])
    found, text = tiles(page), page.read_text()
    assert found["held"] == 1 and all(math.isnan(found[name]) for name in ("used", "wasted", "freeable"))
    assert "1.0 card-hours held, use not known" in text and "would have freed" not in text
