"""`slotgpu usage`."""
import csv
import re

import pytest
from history import WAITER, lines, read, record, started
from marks import as_root
from simnode import TOOL, finish

RECORD_KEYS = {"version", "job", "attempt", "parent", "host", "slot", "user", "group", "uid", "mode", "start",
               "end", "wall_seconds", "guarded_calls", "refused_allocations", "degraded", "assigned_by",
               "first_message", "gpus"}
GPU_KEYS = {"id", "pci", "uuid", "name", "share", "gpu_seconds", "contended_seconds", "held_back_seconds",
            "method", "peak_memory_bytes", "memory_limit_bytes"}


def test_a_record_keeps_every_documented_field(nvidia):
    nvidia.job("3", "true")
    record = nvidia.record()
    assert RECORD_KEYS <= set(record) and GPU_KEYS <= set(record["gpus"][0])


@pytest.mark.parametrize("bare", [False, True])
def test_a_job_that_starts_no_runtime_holds_the_share_of_its_cap(nvidia, bare):
    nvidia.run(*[] if bare else [TOOL, "run", "--report", "report"], "true", bare=bare,
               env={"SLOTGPU_GPUS": "3,1", "SLOTGPU_MEMORY": "4G"})
    records = [nvidia.record(), *([] if bare else read(nvidia.directory / "report"))]
    nvidia.tool("collect")
    for each in records + read(nvidia.env["SLOTGPU_HISTORY"]):
        assert ([gpu["share"] for gpu in each["gpus"]], each["degraded"]) == ([0.25, 0.25], False)


def test_a_share_that_cannot_be_worked_out_degrades_the_record(nvidia):
    nvidia.job("3 --memory 4G", "true")
    found = nvidia.run("env", "-u", "LD_LIBRARY_PATH", TOOL, "usage", "--json").json
    assert found["degraded"] and "size is not known" in found["first_message"]


def test_a_job_is_running_until_it_is_killed(host):
    job = host.start_job("none --job a", "sh", "-c", "sleep 0.3; echo; read never")
    job.stdout.readline()
    assert host.record()["end"] is None and "running" in host.tool("usage", "--all").lines[2]
    job.kill()
    finish(job, -9)
    assert host.record()["end"] and host.record()["wall_seconds"] >= 0.3


def test_a_name_that_is_used_again_is_a_new_attempt(host):
    for _ in range(2):
        host.job("none --job again", "true")
    host.job("none --job other", "true")
    assert [(record["job"], record["attempt"]) for record in host.records()] == [
        ("again", 1), ("again", 2), ("other", 1)]
    assert len(host.tool("usage", "--job", "again", "--json").lines) == 2
    assert "no job 'lost'" in host.tool("usage", "--job", "lost", status=1).err


def test_a_jobs_name_stays_text(host):
    name = '=../"x",\x1b[2J'
    host.job(f"none --job {name}", "true")
    assert host.record()["job"] == name
    assert "\x1b" not in host.tool("usage").out
    assert next(csv.DictReader(host.tool("usage", "--csv").lines))["job"] == "'" + name.replace("\x1b", "?")


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula_whatever_separates(host, separator):
    names = ["a;=1+1", 'a;"=1+1', "a; @SUM(1)", " =1+1", "a,b;-1;+2", "a\t=1"]
    (host.directory / "past").write_text(lines(*(record(n, job=name, user=name) for n, name in enumerate(names))))
    for options in ((), ("--by", "user")):
        rows = list(csv.reader(host.tool("usage", "--csv", *options, "past").lines, delimiter=separator))
        assert len(rows) == 1 + len(names)
        assert [cell for row in rows for cell in row if cell.lstrip(' "').startswith(tuple("=+-@"))] == []


def test_control_and_bidi_characters_reach_no_terminal(nvidia):
    hidden = "\u202e\u2066\u200f\u061c\u2028\x9b\ufeff\U000e0041"
    name = f"é{hidden}名"
    started(nvidia.start(TOOL, "run", "--gpus", "0", "--job", name, *WAITER))
    assert nvidia.record()["job"] == name
    for command in (["usage"], ["usage", "--csv"], ["usage", "--classad"], ["usage", "--prometheus"],
                    ["top", "--interval", "0.1"], ["doctor", "--job", name], ["job", name],
                    ["usage", "--job", f"no{name}"]):
        result = nvidia.tool(*command, status=None)
        assert re.search(r"é\?{8}[?.]*[名+]", result.out + result.err), result
        assert not set(hidden) & set(result.out + result.err), result


def test_csv_has_a_row_for_each_gpu(nvidia):
    nvidia.job("3,1", "true")
    assert [row["pci"] for row in csv.DictReader(nvidia.tool("usage", "--csv").lines)] == nvidia.pci(3, 1)


def test_a_damaged_ledger_is_skipped_with_a_warning(host):
    host.job("none --job good", "true")
    (host.state / "bad.ledger").write_text("nonsense")
    result = host.tool("usage", "--json")
    assert result.json["job"] == "good" and "bad.ledger: it is not a ledger" in result.err


@as_root
def test_root_reads_every_users_jobs_and_a_user_only_their_own(nvidia):
    nvidia.job("0", "true")
    nvidia.job("1", "true", user=1234)
    assert [record["uid"] for record in nvidia.records()] == [0, 1234]
    assert nvidia.tool("usage", "--json", user=1234).json["uid"] == 1234
