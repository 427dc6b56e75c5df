"""Backfill runs only while a card's owners are idle, and an owner's memory comes first."""
import json
import os
import signal
import time

import pytest
from contest import Player, measure, start_all
from history import WAITER, ask, eventually, started
from lending import OUT_OF_MEMORY, answer, busy_seconds, fill_card, has_answered, other_users, start_holder, tell
from marks import QUICK_HIP, as_root, on, timed
from simnode import TESTS, finish


def class_of(node, name=None):
    return node.record(name)["gpus"][0]["class"]


@timed
@pytest.mark.parametrize("stack, client", [("cudart", "cuda-client"), ("driver", "cl-client"),
                                           *((hip, "hip-client") for hip in QUICK_HIP)], indirect=["stack"])
def test_backfill_stands_still_while_another_users_owner_works_and_goes_on_afterwards(node, client):
    ann, bob = other_users(node, 2)
    (backfill,), _ = start_all(node, [Player(client, "--class backfill", user=ann)], settle=0)
    (owner,), (process,) = start_all(node, [Player(client, burn="--kernel-us 1000 --sync-every 200", user=bob)],
                                     settle=0.3)
    of_backfill, of_owner = measure(node, [backfill, owner], 1)
    assert of_backfill["true"] < 3 and of_backfill["held_back"] > 85
    assert of_owner["true"] > 80 and of_owner["held_back"] == 0
    os.killpg(process.pid, signal.SIGKILL)
    before = busy_seconds(node, backfill)
    eventually(lambda: busy_seconds(node, backfill) > before + 0.5)


@timed
@on("cudart")
def test_backfill_gets_what_an_owner_leaves_and_each_is_billed_by_its_class(node, stack):
    names, _ = start_all(node, [Player(stack.client, "--class backfill"),
                                Player(stack.client, burn="--kernel-us 20000 --duty 25")], settle=0.3)
    of_backfill, of_owner = measure(node, names, 2)
    assert of_backfill["true"] > 40 and of_owner["true"] == pytest.approx(25, abs=3)
    assert of_backfill["gpu"] == pytest.approx(of_backfill["true"], abs=8)
    assert of_owner["gpu"] == pytest.approx(25, abs=5)
    backfill, owner = (node.record(name) for name in names)
    assert (owner["gpus"][0]["share"], owner["gpus"][0]["class"]) == (1, "owner")
    gpu = backfill["gpus"][0]
    assert gpu["share"] * backfill["wall_seconds"] == pytest.approx(gpu["gpu_seconds"], abs=0.01)


@timed
@on("driver")
def test_weights_count_within_a_class_and_not_across(node, stack):
    names, _ = start_all(node, [Player(stack.client, f"--class backfill --weight {weight}") for weight in (100, 300)])
    light, heavy = measure(node, names, 2)
    assert heavy["true"] / light["true"] == pytest.approx(3, rel=0.25)
    owner, _ = start_all(node, [Player(stack.client, "--weight 1", "--kernel-us 1000 --sync-every 200")], settle=0.3)
    light, heavy, of_owner = measure(node, names + owner, 1)
    assert light["true"] + heavy["true"] < 3 and of_owner["held_back"] == 0


@timed
@on("driver")
def test_backfill_inside_a_job_yields_to_the_rest_of_that_job(node, stack):
    burn = "cu-client burn --seconds 60 --sync-every 200"
    node.start_job("0 --weight 2", "sh", "-c", f"RIG_JOB=b SLOTGPU_CLASS=backfill {burn} & RIG_JOB=o {burn}")
    eventually(lambda: busy_seconds(node, "o") > 0.5)
    before = busy_seconds(node, "b")
    eventually(lambda: busy_seconds(node, "o") > 1.5)
    assert busy_seconds(node, "b") - before < 0.05


SLURM = {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": 0, "SLURM_TASK_PID": 1}


@pytest.mark.parametrize("way", ["option", "variable", "map", "user", "partition", "qos", "HTCondor"])
def test_each_way_to_get_the_class(nvidia, way):
    nvidia.map("[slot low]\ngpus = 0\nclass = backfill")
    (nvidia.directory / "machine.ad").write_text("BackfillSlot = true\n")
    nvidia.policy({"user": "[user ann]", "partition": "[partition spare, idle]", "qos": "[qos Scavenger]"}.get(
        way, "[user nobody-at-all]") + "\nclass = backfill")
    options, env = {
        "option": ("--gpus 0 --class backfill", {}), "variable": ("--gpus 0", {"SLOTGPU_CLASS": "backfill"}),
        "map": ("--slot low", {}), "user": ("", {**SLURM, "SLURM_JOB_USER": "ann"}),
        "partition": ("", {**SLURM, "SLURM_JOB_PARTITION": "idle"}),
        "qos": ("", {**SLURM, "SLURM_JOB_QOS": "scavenger"}),
        "HTCondor": ("", {"_CONDOR_AssignedGPUs": "CUDA0", "_CONDOR_MACHINE_AD": nvidia.directory / "machine.ad"}),
    }[way]
    nvidia.tool("run", *options.split(), "--", "true", env=env)
    gpu, = nvidia.record()["gpus"]
    assert (gpu["class"], gpu["share"]) == ("backfill", 0)


def test_a_job_cannot_raise_its_class(nvidia):
    result = nvidia.job("0 --class backfill", "sh", "-c", "SLOTGPU_CLASS=owner SLOTGPU_JOB=inner cu-client list")
    assert class_of(nvidia, "inner") == "backfill" and "cannot raise its class" in result.err
    assert "backfill" in nvidia.job("0 --class backfil", "true", status=125).err


def test_a_job_that_lowers_its_class_is_billed_for_what_its_scheduler_gave_it(nvidia):
    nvidia.tool("run", "--", "true", env={**SLURM, "SLOTGPU_CLASS": "backfill"})
    gpu, = nvidia.record("7")["gpus"]
    assert (gpu["class"], gpu["share"]) == ("backfill", 1)


def test_the_map_keeps_a_class_when_it_is_checked(nvidia):
    nvidia.map("[slot low]\ngpus = 0\nclass = backfill\n[slot slot1]\nclass = backfill")
    assert nvidia.tool("map", "--check", "etc/slots.map").out.count("(backfill)") == 2
    nvidia.map("[slot low]\ngpus = 0\nclass = spare")
    assert "slots.map:3" in nvidia.tool("map", "--check", "etc/slots.map", status=1).err


def evictions(node):
    return node.tool("condor", "evictions").out.split('"')[1]


@pytest.mark.parametrize("stack, client", [("cudart", ["cuda-client"]), ("hip7", ["hip-client"]),
                                           ("hip7", [TESTS / "sim/with-hip7", "cl-client"])], indirect=["stack"])
def test_an_owner_waits_for_the_eviction_of_backfill_that_cannot_be_parked(node, client):
    backfill = node.start_job("0 --job low --class backfill", *client, "alloc", 10000, "--hold", 600)
    assert backfill.stdout.readline() == "ok\n" and evictions(node) == ""
    owner = node.start_job("0 --job high", *client, "alloc", 10000)
    eventually(lambda: evictions(node) == "low")
    assert owner.poll() is None and node.record("low")["eviction_asked"]
    backfill.kill()
    assert finish(owner).out == "ok\n" and node.record("high")["refused_allocations"] == 0
    assert "asks its scheduler to evict it" in finish(backfill, None).err


@on("cudart", *QUICK_HIP)
def test_an_owner_is_told_that_backfills_memory_is_free(node, stack):
    def free_mib(options=""):
        return node.job(f"0 {options}", stack.client, "meminfo").figures["free"]

    before = free_mib()
    backfill = node.start_job("0 --class backfill", stack.client, "alloc", 10000, "--hold", 600)
    assert backfill.stdout.readline() == "ok\n"
    eventually(lambda: before - 300 < free_mib() <= 16384)
    assert free_mib("--class backfill") < before - 9000


@pytest.fixture
def card(make_node):
    node = make_node(nvidia=1)
    fill_card(node, 600)
    return node


def test_only_as_much_backfill_is_evicted_as_the_owner_needs(card):
    for name in ("one", "two"):
        start_holder(card, name, "--class backfill", 200)
    owner = start_holder(card, "owner")
    assert ask(owner, "hold(600)") == OUT_OF_MEMORY and evictions(card) == ""
    tell(owner, "hold(200)")
    eventually(lambda: evictions(card))
    time.sleep(1.2)
    assert evictions(card) in ("one", "two") and not has_answered(owner, 0)


@as_root
def test_backfill_cannot_have_another_job_evicted_by_taking_its_id(card):
    ann, bob = other_users(card, 2)
    started(card.start_job("0 --job victim", *WAITER, user=ann))
    for name in ("victim", "x,victim", "honest"):
        start_holder(card, name, "--class backfill", 100, user=bob)
    tell(start_holder(card, "owner"), "hold(500)")
    eventually(lambda: sum(bool(record["eviction_asked"]) for record in card.records()) == 3)
    assert evictions(card) == "honest"


def test_an_owner_gives_up_when_nobody_evicts_and_backfill_evicts_nobody(card):
    card.policy("full_wait = 1")
    first = start_holder(card, "first", "--class backfill", 400)
    assert ask(start_holder(card, "second", "--class backfill"), "hold(300)") == OUT_OF_MEMORY
    assert card.record("first")["eviction_asked"] is None
    assert ask(start_holder(card, "owner"), "hold(300)") == OUT_OF_MEMORY
    assert card.record("first")["eviction_asked"] and ask(first, "check()")
    eventually(lambda: evictions(card) == "")


def test_an_owner_can_start_on_a_card_that_backfill_has_filled(card):
    backfill = start_holder(card, "low", "--class backfill")
    ask(backfill, "[list(iter(lambda: hold(mib), 2)) for mib in (128, 16, 2)] and 0")
    owner = card.start_job("0", "cu-client", "alloc", 100)
    eventually(lambda: evictions(card) == "low")
    backfill.kill()
    assert finish(owner).out == "ok\n"


def test_a_job_that_is_made_backfill_yields_its_memory(card):
    job, owner = start_holder(card, "job", mib=400), start_holder(card, "owner")
    card.tool("set", "job", "--class", "backfill")
    assert ask(job, "check()")
    tell(owner, "hold(300)")
    eventually(lambda: evictions(card) == "job")
    job.kill()
    assert answer(owner) == 0


def test_top_and_the_metrics_show_the_class_and_the_times(card):
    start_holder(card, "low", "--class backfill", 10)
    card.tool("pause", "low")
    time.sleep(1)
    assert " (backfill) (paused " in card.tool("top", "--interval", "0.1").out
    samples = {line.split("{")[0]: json.loads(line.split()[-1])
               for line in card.tool("usage", "--prometheus").lines if "{" in line}
    assert samples["slotgpu_job_gpu_backfill"] == samples["slotgpu_job_paused"] == 1
    assert samples["slotgpu_job_gpu_idle_seconds"] >= 1 <= samples["slotgpu_job_gpu_paused_seconds_total"]
    assert samples["slotgpu_job_gpu_parked_seconds_total"] == 0
