"""`slotgpu usage` for people: its tables, filters, order and keys."""
import csv
import json

import pytest
from history import ALLOCATOR, ask, gpu, lines, record, started
from made_up import job, month, profiled
from simnode import finish


@pytest.fixture
def usage(host):
    (host.directory / "past").write_text(lines(
        job(1, wall_seconds=2167 * 3600.0, start="2026-09-01T00:00:00Z", gpus=[profiled(gpu_seconds=35.0)]),
        job(2, user="bob", claimed_user="carl", group="art", gpus=[profiled(1, name="A100", gpu_seconds=3240.0)]),
        job(3, user="bob", group="art", start="2026-11-30T23:00:00Z", wall_seconds=4 * 3600.0,
            gpus=[profiled(2, share=0.25, gpu_seconds=7200.0)]),
        job(4, user="dora", gpus=[profiled(3, gpu_seconds=None, method=None)]),
        job(5, user="erin", gpus=[])))
    return lambda *options, **how: host.tool("usage", *options, "past", env={"TZ": "UTC", **how.pop("env", {})}, **how)


def rows(result):
    return [line.split() for line in result.out.split("\n\n")[0].splitlines()[2:]]


def sums(result, *fields):
    return [tuple(json.loads(line)[field] for field in fields) for line in result.lines]


def test_the_tables_say_hours_held_used_and_wasted(usage):
    result = usage("--by", "user")
    assert [line.split() for line in result.lines[:2]] == [
        ["HOURS"] * 3, ["USER", "JOBS", "HELD", "USED", "WASTED", "EFFICIENCY"]]
    assert rows(result) == [["alice", "1", "2167.00", "0.0097", "2166.99", "<1%"],
                            ["bob", "2", "2.00", "2.90", "0.10", "145%"], ["dora", "1", "1.00", "-", "-", "-"],
                            ["total", "4", "2170.00", "2.91", "2167.09", "<1%"]]
    assert "not measured in 1.00 of the hours" in result.out
    assert rows(usage())[1] == ["2.0", "bob", "1", "1.00", "0.90", "0.10", "90%", "-"]


def test_only_the_table_leaves_out_jobs_with_no_gpu(usage):
    assert [len(rows(usage(*options))) for options in ((), ["--all"], ["--job", "5.0"])] == [4, 5, 1]
    assert len(usage("--json").lines) == len(usage("--csv").lines) - 1 == 5
    assert "--all shows them" in usage("--user", "erin").err


@pytest.mark.parametrize("options", [[], ["--by", "user"], ["--by", "gpu,model"], ["--by", "claimed_user,day"]])
def test_a_table_fits_80_columns_and_keeps_names_apart(host, options):
    (host.directory / "past").write_text(lines(*(
        record(number, job="j" * 200 + str(number), user=f"{'é' * 50}{number}", host=f"{number}{'h' * 70}", end=None,
               degraded=True, attempt=2, wall_seconds=1e6, mode="observe", guarded_calls=1, run=None,
               gpus=[gpu(name="m" * 90)]) for number in range(2))))
    result = host.tool("usage", *options, "past")
    assert max(map(len, result.lines)) <= 80
    assert len({tuple(row[:2]) for row in rows(result)}) == len(rows(result)) > 1


@pytest.mark.parametrize("options, jobs", [
    ("--user bob", "2 3"), ("--user bob --user dora", "2 3 4"), ("--user alice,dora", "1 4"), ("--group art", "2 3"),
    ("--group physics --user bob", ""), ("--sort wasted", "1 2 3 4"), ("--sort used", "3 2 1 4"),
    ("--sort efficiency --group art", "2 3"), ("--sort held --since 2026-12", "3")])
def test_jobs_are_filtered_and_sorted(usage, options, jobs):
    assert [row[0] for row in rows(usage(*options.split()))] == [f"{number}.0" for number in jobs.split()]
    assert [each["short_id"][0] for each in map(json.loads, usage("--json", *options.split()).lines)
            if each["gpus"]] == jobs.split()


def test_sums_by_month_model_and_two_keys(usage):
    assert sums(usage("--by", "month,user", "--group", "art", "--json"), "by", "month", "user", "jobs",
                "gpu_hours_held", "gpu_seconds") == [("month,user", "2026-11", "bob", 2, 1.25, 5040),
                                                     ("month,user", "2026-12", "bob", 0, 0.75, 5400)]
    assert usage("--by", "month", "--by", "user", "--csv").out == usage("--by", "month,user", "--csv").out
    assert [row["model"] for row in csv.DictReader(usage("--by", "model", "--sort", "name", "--csv").lines)] == [
        "A100", "NVIDIA H100 80GB HBM3"]
    assert sums(usage("--by", "claimed_user", "--sort", "used", "--json"), "claimed_user", "gpu_hours_wasted") == [
        ("bob", 0), ("carl", pytest.approx(0.1)), ("alice", pytest.approx(2166.99, abs=0.01)), ("dora", None)]
    assert 'slotgpu_usage_jobs{user="bob",model="A100"} 1\n' in usage("--by", "user,model", "--prometheus").out
    assert 'Name = "bob,A100"' in usage("--by", "user,model", "--classad").out


@pytest.mark.parametrize("zone", ["UTC", "EST5EDT,M3.2.0,M11.1.0", "IST-5:30"])
def test_each_day_is_what_since_and_until_give_for_it(host, zone):
    (host.directory / "past").write_text(lines(*month()))
    fields, env = ("jobs", "gpu_hours_held", "gpu_seconds", "gpu_hours_wasted"), {"TZ": zone}
    days = {day: figures for day, *figures in sums(host.tool("usage", "--by", "day", "--json", "past", env=env),
                                                   "day", *fields)}
    assert list(days) == sorted(days)
    for period, chosen in [(["--since", "2026-11-01", "--until", "2026-11-02"], [days["2026-11-01"]]),
                           ([], days.values())]:
        by_user = sums(host.tool("usage", "--by", "user", "--json", *period, "past", env=env), *fields)
        assert list(map(sum, zip(*by_user))) == pytest.approx(list(map(sum, zip(*chosen))))


def test_a_record_that_claims_to_last_for_ever_still_adds_up(host):
    (host.directory / "past").write_text(lines(record(1, wall_seconds=1e18), record(2, start="9999-12-31T23:59:59Z")))
    assert sum(hours for hours, in sums(host.tool("usage", "--by", "day", "--json", "past"), "gpu_hours_held")) \
        == pytest.approx(1e18 / 3600)


def test_under_observe_it_says_who_would_be_refused_apart_from_real_failures(nvidia):
    nvidia.policy("mode = observe")
    for name, slot, mib, code in [("over", "0 --memory 1G", 3000, 0), ("full", "0", 20000, 2), ("fine", "0", 100, 0)]:
        process = started(nvidia.start_job(f"{slot} --job {name}", *ALLOCATOR))
        assert ask(process, mib) == code
        finish(process)
    nvidia.job("0 --job astray", "env", "-u", "CUDA_VISIBLE_DEVICES", "cu-client", "burn", "--seconds", 0.1,
               "--device", 2)
    result = nvidia.tool("usage")
    assert {row[0]: row[-1] for row in rows(result)} == {"over": "over-cap", "full": "refused", "fine": "-",
                                                         "astray": "strayed"}
    assert "4 jobs ran under `mode = observe`" in result.out
    assert result.lines[-1].split()[1:] == ["4", "1", "0", "1", "1"]
    assert sums(nvidia.tool("usage", "--by", "user", "--json"), "observed_jobs", "would_be_refused_jobs",
                "strayed_jobs", "out_of_memory_jobs") == [(4, 1, 1, 1)]
    alone = nvidia.tool("usage", "--job", "full")
    assert "None passed its limits" in alone.out and alone.lines[-1].split()[1:] == ["1", "0", "0", "0", "1"]


@pytest.mark.parametrize("options, words", [
    ("--by user,day,model", "at most two keys"), ("--by user,", "unknown --by ''"), ("--sort jobs", "needs --by"),
    ("--user=", "needs a name"), ("--sort wasetd", "did you mean 'wasted'")])
def test_a_wrong_option_is_named(usage, options, words):
    assert words in usage(*options.split(), status=2).err
