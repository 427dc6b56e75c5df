"""`slotgpu usage` over past jobs: files, periods and sums."""
import csv
import gzip
import json
import subprocess

import pytest
import release
from history import gpu, keep_history, lines, record
from marks import as_root
from simnode import CACHE, TOOL

UNTOUCHED = {"gpu_seconds": 0.0, "method": "unused", "peak_memory_bytes": 0}


@pytest.fixture
def history(host):
    path = keep_history(host)
    path.parent.mkdir()
    host.env["TZ"] = "UTC"
    return path


def sums(host, key, *options):
    return {each[key]: each for each in map(json.loads, host.tool("usage", "--json", "--by", key, *options).lines)}


def test_sums_weigh_cards_by_their_share_and_count_an_inner_job_once(host, history):
    history.write_text(lines(
        record(1, gpus=[gpu(0), gpu(1, **UNTOUCHED)]), record(2, parent="pool#1.0#1798193442"),
        record(3, user="bob", host="node8", gpus=[gpu(share=0.25, gpu_seconds=450.0)]),
        record(4, user="bob", gpus=[gpu(gpu_seconds=None, method=None)]), record(5, user="cpu", gpus=[])))
    fields = ("jobs", "gpu_seconds", "gpu_hours_held", "use_ratio", "untouched_gpus", "untouched_gpu_hours",
              "unmeasured_gpus")
    assert {name: [each[field] for field in fields] for name, each in sums(host, "user").items()} == {
        "alice": [1, 1800, 2, 0.25, 1, 1, 0], "bob": [2, 450, 1.25, 0.5, 0, 0, 1]}
    assert {name: each["gpu_hours_held"] for name, each in sums(host, "gpu").items()} == {
        "node7/0000:03:00.0": 2, "node7/0000:04:00.0": 1, "node8/0000:03:00.0": 0.25}
    assert [list(sums(host, key)) for key in ("group", "slot", "host", "uid")] == [
        ["physics"], ["slot1_2"], ["node7", "node8"], ["1000"]]
    assert sums(host, "user", "--job", "pool#2.0#1798193442")["alice"]["gpu_seconds"] == 1800
    assert host.tool("usage", "--by", "user").out.split("total")[1].split()[:5] == ["3", "3.25", "0.62", "1.62", "28%"]
    assert next(csv.DictReader(host.tool("usage", "--by", "user", "--csv").lines))["gpu_hours_held"] == "2"
    assert [(row["gpu_hours_held"], row["use_ratio"], row["untouched"]) for row in csv.DictReader(
        host.tool("usage", "--csv").lines)][1:4:2] == [("1", "0", "true"), ("0.25", "0.5", "false")]


def test_months_add_up_to_the_total(host, history):
    history.write_text(lines(
        record(1, start="2024-02-29T23:00:00Z", wall_seconds=4 * 3600.0, gpus=[gpu(), gpu(1, **UNTOUCHED)]),
        record(2, start="2024-03-01T00:00:00Z", wall_seconds=0.0, gpus=[gpu(gpu_seconds=0.0)]),
        record(3, start="2024-02-29T23:00:00Z")))
    february, march = (sums(host, "user", "--since", since, "--until", until)["alice"]
                       for since, until in (("2024-02", "2024-03"), ("2024-03", "2024-04")))
    assert (february["gpu_seconds"], march["gpu_seconds"], february["jobs"]) == (450 + 1800, 1350, 2)
    for field in ("jobs", "gpu_seconds", "gpu_hours_held", "untouched_gpus", "untouched_gpu_hours"):
        assert february[field] + march[field] == sums(host, "user")["alice"][field]
    clipped = json.loads(host.tool("usage", "--json", "--since", "2024-03").lines[0])
    assert (clipped["part"], clipped["wall_seconds"], clipped["gpus"][0]["gpu_seconds"]) == (0.75, 3 * 3600, 1350)


# Two of the months of the longer job are of one length.
LONG_JOBS = lines(record(1, start="2024-06-30T00:00:00Z", wall_seconds=96 * 3600.0, gpus=[gpu(), gpu(1, **UNTOUCHED)]),
                  record(2, start="2024-06-20T07:13:11Z", wall_seconds=80 * 86400 + 0.123))
MONTHS = ["2024-06", "2024-07", "2024-08", "2024-09", "2024-10"]


def export(host, name, *options, tool=TOOL):
    (host.directory / name).write_text(host.run(tool, "usage", "--json", *options).out)
    return name


def export_months(host, tools):
    return [export(host, since, "--since", since, "--until", until, tool=tool)
            for since, until, tool in zip(MONTHS, MONTHS[1:], tools)]


def test_exports_that_are_read_together_count_each_second_once(host, history):
    history.write_text(LONG_JOBS)
    months = export_months(host, 4 * [TOOL])
    overlapping = [export(host, "early", "--until", "2024-07-02"), export(host, "late", "--since", "2024-06-30 12:00")]
    again = export(host, "again", "--since", "2024-07-02", *months)
    for files in (months, months[::-1], overlapping, months + overlapping, [*months, history], ["early", again]):
        for period in ((), ("--since", "2024-07-03", "--until", "2024-08-15"), ("--since", "2024-07")):
            assert sums(host, "user", *period, *files)["alice"] == pytest.approx(sums(host, "user", *period)["alice"])
    assert sums(host, "user", "--job", record(1)["job"], *months)["alice"]["gpu_hours_held"] == pytest.approx(2 * 96)
    assert sums(host, "user", months[1])["alice"] == pytest.approx(
        sums(host, "user", "--since", "2024-07", "--until", "2024-08")["alice"])


@pytest.mark.skipif(not release.is_in_history(), reason="needs the repository's history")
@pytest.mark.parametrize("old_months", [1, 4])
def test_the_first_releases_exports_add_up_too(host, history, old_months):
    history.write_text(LONG_JOBS)
    months = export_months(host, old_months * [release.build() / "slotgpu"] + 3 * [TOOL])
    assert sums(host, "user", *months)["alice"] == pytest.approx(sums(host, "user")["alice"])
    assert sums(host, "user", months[0], export(host, "copy", months[0])) == sums(host, "user", months[0])
    assert "does not say which part" in host.tool("usage", "--since", "2024-07", *months, status=1).err


@pytest.mark.parametrize("time, zone", [
    ("2026-11-10T10:30:00Z", "EST5"), ("2026-11-10 05:30", "EST5"), ("2026-11-10T16:00+05:30", "UTC"),
    ("2026-11-10 10:30:00.0 UTC", "EST5"), ("@1794306600", "UTC")])
def test_a_time_is_local_unless_it_names_its_zone(host, history, time, zone):
    history.write_text(lines(record(1)))
    assert host.tool("usage", "--json", "--until", time, env={"TZ": zone}).json["part"] == 0.5


def test_times_can_count_back_from_now(host, history):
    history.write_text(lines(record(1, start="2001-01-01T00:00:00Z")))
    host.job("none --job new", "true")
    for time in ("yesterday", "7d", "30m"):
        assert host.tool("usage", "--json", "--since", time).json["job"] == "new"


@pytest.mark.parametrize("words, message", [
    ("--since 01/02/2026", "is not a time"), ("--since 2026-02-29", "is not a time"), ("--until 7", "is not a time"),
    ("--since 2026-11-00", "is not a time"), ("--since 2026-11T10:30", "is not a time"),
    ("--since 2026-11 --until 2026-11", "must be later"), ("--by usr", "did you mean 'user'"),
    ("--json --classad", "only one"), ("--prometheus --since today", "add --by")])
def test_a_wrong_call_is_explained(host, words, message):
    assert message in host.tool("usage", *words.split(), status=2).err


def test_many_nodes_files_give_each_run_once(host, history):
    (history.parent / "node8").mkdir()
    (history.parent / "a.jsonl").write_text(lines(record(1, end=None, wall_seconds=5.0), record(2)))
    (history.parent / "node8/usage.jsonl.2.gz").write_bytes(gzip.compress(lines(record(1), record(2, uid=7)).encode()))
    for files in ([history.parent], [*history.parent.iterdir(), history.parent / "a.jsonl"]):
        total = sums(host, "user", *files)["alice"]
        assert (total["jobs"], total["gpu_hours_held"]) == (3, 3)
    assert host.run("sh", "-c", f"{TOOL} usage --json - <{history.parent}/a.jsonl").out.count("\n") == 2
    assert "cannot read lost.jsonl" in host.tool("usage", "lost.jsonl", status=1).err


@pytest.mark.parametrize("name, target, cause", [
    ("node8", "/unmounted/node8", "No such file"), ("b.jsonl", "gone", "No such file"), ("c", "c", "Too many levels")])
def test_a_link_that_leads_nowhere_is_a_failure(host, history, name, target, cause):
    history.write_text(lines(record(1)))
    history.with_name(name).symlink_to(target)
    result = host.tool("usage", "--json", history.parent, status=1)
    assert result.json == record(1) and f"cannot read {history.with_name(name)}: {cause}" in result.err


@as_root
@pytest.mark.parametrize("mode", [0o700, 0o744, 0o711])
@pytest.mark.parametrize("closed", ["all", "all/node8"])
def test_a_closed_directory_is_a_failure(nvidia, closed, mode):
    (nvidia.state.parent / "all/node8").mkdir(parents=True)
    (nvidia.state.parent / "all/node8/usage.jsonl").write_text(lines(record(1)))
    (nvidia.state.parent / closed).chmod(mode)
    message, = nvidia.tool("usage", "/run/all", user=1234, status=1).messages
    assert message.startswith(f"cannot read /run/{closed}") and message.endswith("Permission denied")


def test_torn_lines_are_skipped_with_a_warning(host, history):
    whole = lines(record(1))
    history.write_text("".join(whole[:cut] + "\n" for cut in range(1, len(whole) - 1)) + whole)
    result = host.tool("usage", "--json")
    assert result.out == whole and result.messages[0].endswith(":1: skipping this line: it is torn, or it is not JSON")
    assert result.messages[-1].endswith(f"skipped {len(whole) - 2} lines in all")


def test_a_line_that_is_no_record_of_this_version_says_why(host, history):
    history.write_text(lines(record(1, version=2), record(2, wall_seconds="1} 2"), record(3, start="soon"), [],
                             record(4, gpus=[gpu(gpu_seconds=-1)]), record(5)))
    result = host.tool("usage", "--json")
    assert result.json == record(5) and [message.split("line: ")[1] for message in result.messages] == [
        "it is version 2, and this slotgpu reads version 1", "its 'wall_seconds' is wrong", "its 'start' is wrong",
        "it is not a usage record", "its 'gpu_seconds' is wrong"]


@pytest.mark.parametrize("damage", [
    b'"al\\u0000ice"', b'"al\0ice"', b'"al\xe9ice"', b'"al\xc0\xafice"', b'"\\udc00"', b'\f"alice"', b"1e999",
    b"[" * 100000 + b"]" * 100000], ids=lambda damage: ascii(damage[:16]))
def test_a_line_with_damage_inside_is_skipped(host, history, damage):
    history.write_bytes(lines(record(1)).encode().replace(b'"alice"', damage) + lines(record(2)).encode())
    result = host.tool("usage", "--json", "--since", "2026-11-10 10:30")
    assert result.json["job"] == record(2)["job"] and result.messages[0].endswith("it is torn, or it is not JSON")


def test_json_is_ascii_and_keeps_the_fields_of_a_later_release(host, history):
    later = record(1, user="jürgen", later={"gpus": [{"share": "all"}], "é": [1, 2.5, None, True]})
    history.write_text(json.dumps(later, ensure_ascii=False), encoding="utf-8")
    result = host.tool("usage", "--json")
    assert result.out.isascii() and result.json == later
    assert host.tool("usage", "--json", "--since", "2026-11-10 10:30").json["later"] == later["later"]


def test_a_half_is_rounded_up(host, history):
    history.write_text(lines(record(1, wall_seconds=1.0, gpus=[gpu(gpu_seconds=0.125)])))
    assert host.tool("usage").lines[2].split()[6] == "13%"


def test_a_file_that_is_cut_short_or_of_another_kind_is_a_failure(host, history):
    for content, message in ((gzip.compress(lines(record(1)).encode())[:-20], "cut short"),
                             (b"job,user\n1,ann\n", "no line is a usage record")):
        history.write_bytes(content)
        assert message in host.tool("usage", history, status=1).err


def test_any_spelling_of_a_record_reads_alike(host, history):
    one, seen = record(1, gpus=[gpu(gpu_seconds=18.437), gpu(1, share=0.333333)]), set()
    for text in (json.dumps(one), json.dumps(one, separators=(",", ":")), json.dumps(one, sort_keys=True),
                 "\ufeff" + json.dumps({**one, "later": {"é": [1]}}, ensure_ascii=False) + "\r\n\r\n"):
        history.write_text(text, encoding="utf-8")
        seen.add(host.tool("usage", "--csv").out)
    assert len(seen) == 1 and ",18.437," in seen.pop()


@pytest.mark.needs("condor25")
def test_htcondor_reads_the_ads(host, history):
    name = 'x" + 1 + "y'
    history.write_text(lines(record(1, job=name, user=name, gpus=[gpu(), gpu(1, **UNTOUCHED)])))
    for options, attribute in ((), "SlotgpuJob"), (("--by", "user"), "Name"):
        (host.directory / "ad").write_text(host.tool("usage", "--classad", *options).out)
        ad, = json.loads(subprocess.check_output(
            [CACHE / "condor25/bin/condor_status", "-ads", host.directory / "ad", "-json"],
            env={"CONDOR_CONFIG": "/dev/null"}))
        assert [ad[key] for key in (attribute, "GPUsSeconds", "GPUsHoursHeld", "GPUsUntouched", "GPUsMemoryUsage")] == [
            name, 1800, 2, 1, 3072]
