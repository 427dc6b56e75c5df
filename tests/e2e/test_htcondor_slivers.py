"""Whole cards, several cards and slivers from one slot of a real HTCondor pool: `condor config --share`."""
import re

import pytest
from machine import wait_for
from pool import DROP_IN, IDLE, QUICK_CRON, Pool, needs_sharing
from simnode import listed

pytestmark = needs_sharing

WHOLE = 16384


@pytest.fixture(scope="module")
def started(make_machine):
    """Four cards, of which the first is never sliced."""
    pool = Pool(make_machine(nvidia=4))
    pool.configure("50-site", "use feature : GPUs\nSHADOW_QUEUE_UPDATE_INTERVAL = 1\nSTARTER_UPDATE_INTERVAL = 2")
    pool.configure("95-cron", QUICK_CRON)
    return pool.set_up_slotgpu("--share", "1-3", "--repeat", 3).start()


@pytest.fixture
def pool(started):
    started.wait_for_slots(1, 'SlotgpuHealthy && SlotgpuMode == "enforce"')
    yield started
    started.machine.policy("")
    started.clear()


def submit(pool, *lines, gpus=1, memory=None, user="ann"):
    return pool.submit(user, f"{pool.machine.client} list; {pool.machine.client} meminfo; exec sleep 600",
                       f"request_gpus = {gpus}", *[f"gpus_minimum_memory = {memory}"] * bool(memory), *lines)


def given(job):
    """The numbers of the cards that the job sees, and the first one's size."""
    output = job.wait_for("total")
    addresses = [gpu["pci"] for gpu in job.machine.gpus]
    return [addresses.index(pci) for pci in listed(output)], int(re.search(r"total (\d+)", output)[1])


def waits(job):
    job.pool.wait_for_cycles()
    return job.ad()["JobStatus"] == IDLE and not job.file("out")


def test_slivers_fill_the_fewest_cards_beside_a_job_with_two_whole_ones(pool):
    assert [given(submit(pool, memory=size)) for size in ("10GB", 7000)] == [([3], 10240), ([2], 7000)]
    two = submit(pool, "request_cpus = 3", "request_memory = 6000", gpus=2, memory="10GB", user="bob")
    assert given(two) == ([0, 1], WHOLE)
    assert [gpu["share"] for gpu in two.record()["gpus"]] == [1, 1]

    # Each goes to the fullest card that has room, and the third whole card waits for one of its own.
    whole, too_big = submit(pool), submit(pool, memory=9500, user="bob")
    small, exact = submit(pool, "request_GPUMem = 4096"), submit(pool, memory=WHOLE - 7000, user="bob")
    assert (given(small), given(exact)) == (([3], 4096), ([2], WHOLE - 7000))
    assert waits(whole) and waits(too_big)
    assert small.record()["gpus"][0]["share"] == 0.25 and pool.cards(small.ad()) == pool.machine.pci(3)


def test_jobs_that_arrive_together_never_overfill_a_card(pool):
    pool.machine.write("/home/ann/many.sub", "executable = /bin/sleep\narguments = 600\nrequest_gpus = 1\n"
                       "gpus_minimum_memory = 6000\nqueue 7\n")
    pool.machine.run("condor_submit", "many.sub", user="ann")
    wait_for("six jobs", lambda: len(pool.ads("condor_q", "-allusers", "-run")) >= 6, pool.logs)
    pool.wait_for_cycles()
    held = pool.ads("condor_status", "-direct", "node.test", "-constraint", "DynamicSlot")
    assert sorted(pci for slot in held for pci in pool.cards(slot)) == pool.machine.pci(1, 1, 2, 2, 3, 3)


def test_a_card_goes_to_whichever_kind_comes_first_and_a_sliver_blocks_no_other(pool):
    last = submit(pool, f'require_gpus = DeviceUuid == "{pool.machine.uuid(3)[4:]}"', user="bob")
    assert given(last) == ([3], WHOLE)
    first, second = (given(job) and job for job in (submit(pool, memory=1000), submit(pool, memory=2000)))
    assert (given(first)[0], given(second)[0]) == ([2], [2])

    # HTCondor by itself would now hand out card 2 before card 3.
    first.remove()
    last.remove()
    three = submit(pool, gpus=3, user="bob")
    assert given(three) == ([0, 1, 3], WHOLE)
    four = submit(pool, gpus=4)
    three.remove()
    second.remove()
    assert given(four) == ([0, 1, 2, 3], WHOLE)


def test_a_job_from_an_access_point_without_the_drop_in_gets_only_whole_cards(pool):
    assert given(submit(pool, memory=1000))[0] == [3]
    pool.configure("95-plain", "JOB_TRANSFORM_NAMES =")
    pool.reconfigure()
    try:
        one = submit(pool, memory=1000, user="bob")
        assert given(one) == ([0], WHOLE) and "Slotgpu" not in one.ad()["RequireGPUs"]
        assert given(submit(pool, gpus=2, user="bob")) == ([1, 2], WHOLE)
        assert waits(submit(pool, user="bob"))
    finally:
        pool.configure("95-plain", "")
        pool.reconfigure()


def test_observing_changes_nothing_until_the_admin_enforces(pool):
    pool.machine.policy("mode = observe")
    pool.wait_for_slots(1, 'SlotgpuMode == "observe"')
    observed = [submit(pool, memory=1000) for _ in range(3)]
    assert sorted(map(given, observed)) == [([0], WHOLE), ([1], WHOLE), ([2], WHOLE)]
    assert [job.record()["gpus"][0]["share"] for job in observed] == [1, 1, 1]

    # No sliver joins a job that has no cap.
    pool.machine.policy("mode = enforce")
    pool.wait_for_slots(1, 'SlotgpuMode == "enforce"')
    assert [given(job) for job in [submit(pool, memory=1000) for _ in range(3)]] == 3 * [([3], 1000)]
    assert waits(submit(pool, memory=1000)), "a card takes three jobs here"


def test_a_running_jobs_ad_has_its_recent_use_its_share_and_its_cap(pool):
    job = pool.submit("ann", f"{pool.machine.client} burn --kernel-us 20000 --duty 50 --seconds 600 "
                      "--wait blocking-event", "request_gpus = 1", "gpus_minimum_memory = 4GB")
    idle = pool.submit("bob", "exec sleep 600", "request_gpus = 1", "gpus_minimum_memory = 2GB")
    ad = wait_for("its use", lambda: (found := job.ad()).get("ChirpGPUsSeconds", 0) > 1 and found, pool.logs)
    assert (ad["ChirpGPUsShare"], ad["ChirpGPUsMemoryLimit"]) == (0.25, 4096)
    assert 0.2 < ad["ChirpGPUsRecentUsage"] == ad["GPUsUsage"] < 0.7
    ad = wait_for("the idle job's ad", lambda: "ChirpGPUsShare" in (found := idle.ad()) and found, pool.logs)
    assert (ad["ChirpGPUsRecentUsage"], ad["ChirpGPUsShare"], ad["ChirpGPUsMemoryLimit"]) == (0, 0.125, 2048)


def test_a_job_that_gets_past_an_overridden_start_goes_back_to_the_queue(pool):
    pool.configure("99-later", "START = true")
    try:
        problem = pool.reconfigure("SlotgpuHealthy == false")[0]["SlotgpuProblem"]
        assert "99-later" in problem and "START" in problem
        job = submit(pool)
        assert "START lacks slotgpu's rules" in job.wait_for("slotgpu: ", "log") and job.file("out") == ""
    finally:
        pool.configure("99-later", "")
        pool.reconfigure()


def test_a_layout_that_waits_for_a_restart_stacks_no_jobs(pool):
    text = pool.machine.path(DROP_IN).read_text()
    try:
        pool.set_up_slotgpu().reconfigure('regexp("restart it", SlotgpuProblem)')
        assert waits(submit(pool)) and pool.submit("bob", "echo ran").output() == "ran\n"
    finally:
        pool.machine.write(DROP_IN, text)
        pool.reconfigure('SlotgpuProblem == ""')


def test_a_lost_card_costs_only_that_card(pool):
    """This comes last, as the card stays lost."""
    sliver = submit(pool, memory=1000)
    assert given(sliver)[0] == [3]
    pool.machine.lose_nvidia_card(1)
    pool.wait_for_slots(1, f'OfflineGPUs == "{pool.machine.uuid(1)[:12]}"')
    assert given(submit(pool, memory=2000)) == ([3], 2000)
    pool.configure("95-plain", "JOB_TRANSFORM_NAMES =")
    pool.reconfigure()
    assert given(submit(pool, gpus=2, user="bob"))[0] == [0, 2]
    assert sliver.ad()["NumJobStarts"] == 1
