"""The causes and the advice that `job` and `doctor --job` draw from a record."""
import pytest
from history import gpu, lines, record
from made_up import job, profiled
from simnode import GIB

BUSY = {"gpu_seconds": 3400.0}
IDLE = {"gpu_seconds": 100.0}
UNTOUCHED = {"gpu_seconds": 0.0, "method": "unused", "peak_memory_bytes": 0}
QUARTER = {"share": 0.25, "memory_limit_bytes": 20 * GIB, "gpu_seconds": 900.0, "peak_memory_bytes": 19 * GIB}
CAPPED = {**QUARTER, "cap_refusals": 2, "full_card_refusals": 0, "wanted_memory_bytes": 25 * GIB,
          "first_refusal_seconds": 60.0, "last_refusal_seconds": 180.0}

SITES = {"slivers": {}, "divided": {"slivers": False, "shares_per_card": 4},
         "shards": {"scheduler": "Slurm", "job": "1.0", "slivers": False, "shares_per_card": 8},
         "whole": {"scheduler": "Slurm", "job": "1.0", "slivers": False}}


def sliver(size):
    return ["request_gpus = 1", f"gpus_minimum_memory = {size}GB"]


def explain(host, made):
    (host.directory / "past").write_text(lines(made))
    page = host.tool("job", "1.0", "past")
    found = host.tool("job", "1.0", "past", "--json").json
    assert max(map(len, page.lines)) <= 80 and "nan" not in page.out and ".map" not in page.out
    assert all(f"\n    {line}\n" in page.out for line in found["request"])
    text = " ".join([cause["text"] for cause in found["causes"]] + found["advice"])
    return [cause["id"] for cause in found["causes"]], found["request"], text


@pytest.mark.parametrize("gpus, causes, requests", [
    ([BUSY], [], ([], [], [], [])),
    ([IDLE], ["idle"], (sliver(4), ["request_gpus = 1"], ["#SBATCH --gres=shard:1"], [])),
    ([{**IDLE, "peak_memory_bytes": 60 * GIB}], ["idle"], ([], [], [], [])),
    ([{"gpu_seconds": 1500.0, "idle_seconds": 2000.0}], ["idle"], ([], [], [], [])),
    ([CAPPED], ["cap"], (sliver(30), ["request_gpus = 2"], ["#SBATCH --gres=shard:3"], ["#SBATCH --gres=gpu:1"])),
    ([{**QUARTER, "neighbour_wait_seconds": 2000.0}], ["neighbour"],
     (["request_gpus = 1"], ["request_gpus = 4"], ["#SBATCH --gres=gpu:1"], ["#SBATCH --gres=gpu:1"])),
    ([{**QUARTER, "limit": 0.25, "limit_wait_seconds": 2000.0}], ["limit"], ([], [], [], [])),
    ([BUSY, UNTOUCHED, BUSY], ["untouched"],
     (["request_gpus = 2"], ["request_gpus = 8"], ["#SBATCH --gres=gpu:2"], ["#SBATCH --gres=gpu:2"])),
    ([BUSY, {**UNTOUCHED, "peak_memory_bytes": GIB // 2}], ["untouched"],
     (["request_gpus = 1"], ["request_gpus = 4"], ["#SBATCH --gres=gpu:1"], ["#SBATCH --gres=gpu:1"])),
    ([BUSY, {**UNTOUCHED, "peak_memory_bytes": 50 * GIB}], ["idle"], ([], [], [], [])),
    ([IDLE, IDLE], ["idle"],
     (["request_gpus = 1"], ["request_gpus = 4"], ["#SBATCH --gres=gpu:1"], ["#SBATCH --gres=gpu:1"])),
    ([UNTOUCHED], ["unused"], (["request_gpus = 0"], ["request_gpus = 0"], [], [])),
    ([{**IDLE, "peak_memory_bytes": 61 * GIB, "largest_allocation_bytes": 60 * GIB}], ["idle", "preallocation"],
     ([], [], [], [])),
    ([{"gpu_seconds": None, "method": None, "timeline": None}], ["unmeasured"], ([], [], [], [])),
    ([{**IDLE, "paused_seconds": 3500.0, "idle_seconds": 3500.0}], ["paused"], ([], [], [], [])),
    ([{**IDLE, "share": 0.03, "class": "backfill", "neighbour_wait_seconds": 3000.0}], ["neighbour"],
     ([], [], [], []))])
def test_each_cause_has_its_request_at_each_kind_of_site(host, gpus, causes, requests):
    for site, request in zip(SITES.values(), requests, strict=True):
        made = job(1, gpus=[profiled(number, **each) for number, each in enumerate(gpus)], **site)
        assert explain(host, made)[:2] == (causes, request), site


@pytest.mark.parametrize("changes, words, wanted", [
    ({}, "2 allocations failed over 2m00s, from 1m00s into the job; it needed at least 25.0 GiB", sliver(30)),
    ({"wanted_memory_bytes": 100 * GIB}, "a card with over 100.0 GiB", sliver(100)),
    ({"wanted_memory_bytes": 70 * GIB}, "Remove gpus_minimum_memory", ["request_gpus = 1"]),
    ({"wanted_memory_bytes": 5 * GIB}, "would not lift that cap", []),
    ({"share": 1.0}, "would not lift that cap", [])])
def test_more_memory_is_advised_only_where_it_would_help(host, changes, words, wanted):
    _, lines_given, text = explain(host, job(1, refused_allocations=2, gpus=[profiled(**{**CAPPED, **changes})]))
    assert words in text and lines_given == wanted


def test_one_node_of_several_says_so(host):
    assert "one of the job's 3 nodes" in explain(host, job(1, nodes=3, gpus=[profiled(**UNTOUCHED)]))[2]


@pytest.mark.parametrize("fields, of_gpu, causes, wanted", [
    ({}, IDLE, ["idle"], sliver(4)),
    ({}, {**QUARTER, "held_back_seconds": 2000.0}, ["held-back"], ["request_gpus = 1"]),
    ({}, {**QUARTER, "contended_seconds": 900.0}, ["held-back"], ["request_gpus = 1"]),
    ({}, {**QUARTER, "contended_seconds": 10.0}, [], []),
    ({"refused_allocations": 1}, QUARTER, ["out-of-memory"], []),
    ({"refused_allocations": 1, "first_message": "slot1 is capped at 20480 MiB"}, QUARTER, ["cap"], sliver(24))])
def test_a_record_of_the_first_release_says_only_what_it_knows(host, fields, of_gpu, causes, wanted):
    assert explain(host, record(1, gpus=[gpu(**of_gpu)], **fields))[:2] == (causes, wanted)


def test_an_old_record_of_a_shared_card_claims_no_length_for_its_wait(host):
    text = explain(host, record(1, gpus=[gpu(**QUARTER, contended_seconds=900.0)]))[2]
    assert "during 15m00s of its work" in text and "does not say how long it waited" in text


def test_doctor_gives_the_same_cause_and_request(host):
    made = job(1, refused_allocations=2, gpus=[profiled(**CAPPED, neighbour_wait_seconds=2000.0)])
    host.env["SLOTGPU_HISTORY"].write_text(lines(made))
    causes = host.tool("job", "1.0", "--json").json["causes"]
    found = host.tool("doctor", "--job", "1.0", "--json", status=1)
    (memory,), (time,) = found.json["findings"], found.json["notes"]
    assert [cause["text"] for cause in causes] == [memory["evidence"][0], time["evidence"][0]]
    assert "\n#   request_gpus = 1\n" in memory["fix"] and "slots.map" not in found.out
