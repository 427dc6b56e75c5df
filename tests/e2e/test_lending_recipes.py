"""The recipes of docs/lending.md under real HTCondor and real Slurm, each with one card."""
import re
import time

import pytest
from lending import busy_seconds
from machine import SLOTGPU, wait_for
from pool import HELD, Pool, manual_commands, needs_sharing
from simnode import ROOT
from slurm import Cluster

PAGE = (ROOT / "docs/lending.md").read_text()
BACKFILL_LINES, NOTEBOOK_POLICY = re.findall(r"```ini\n(.*?)```", PAGE, re.S)
BACKFILL, NOTEBOOKS, SUSPENDING, HOLDING = (
    dict(zip(("HTCondor", "Slurm"), manual_commands(heading, "lending"), strict=True))
    for heading in re.findall(r"^## (Recipe: .*)", PAGE, re.M))

BURN = "burn --seconds 600 --kernel-us 1000 --sync-every 200 --wait blocking-event"

# Holds bytes on the card, and reads them back on a signal.
NOTEBOOK = """
from ctypes import *
import os, sys, time
name, cuda, context, address = sys.argv[1], CDLL("libcuda.so.1"), c_void_p(), c_uint64()
data, back = os.urandom(4096), create_string_buffer(4096)
assert not (cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(context), 0, 0)
            or cuda.cuMemAlloc_v2(byref(address), c_size_t(300 << 20))
            or cuda.cuMemcpyHtoD_v2(address, data, c_size_t(4096)))
print("holding", flush=True)
while not os.path.exists(f"/home/{name}.go"):
    time.sleep(0.1)
assert not cuda.cuMemcpyDtoH_v2(back, address, c_size_t(4096))
print("intact" if back.raw == data else "damaged")
"""


class Site:
    """What the tests do under either scheduler. A job is known to the simulator by its `name`."""

    def __init__(self, machine, policy):
        self.machine = machine
        machine.run("mkdir", "-p", "/etc/slotgpu")
        machine.write("/etc/slotgpu/slotgpu.conf", policy)
        machine.write("/home/notebook.py", NOTEBOOK)

    def start(self, name, command, user="ann", backfill=False):
        return self.submit(f"export RIG_JOB={name} RIG_BYTES=1; {command}", user, backfill)

    def start_after_signal(self, name, command):
        return self.start(name, f"echo idle; until [ -e /home/{name}.go ]; do sleep 0.1; done; exec {command}")

    def signal(self, name):
        self.machine.write(f"/home/{name}.go", "")

    def follow(self, commands, job=""):
        return self.machine.run("sh", "-ec", commands, env={"job": job})

    def on_card(self, name):
        return self.machine.truth(name)["mem_mib"]

    def record(self, job):
        return [record for record in self.machine.records() if re.fullmatch(f"(.*#)?{job}(#.*)?", record["job"])][0]


class HTCondor(Site):
    def __init__(self, machine, recipe, policy="", settings=""):
        super().__init__(machine, policy)
        self.pool, self.jobs = Pool(machine), {}
        self.pool.configure("50-site", "STARTER_UPDATE_INTERVAL = 2\nSHADOW_QUEUE_UPDATE_INTERVAL = 2\n"
                                       "PERIODIC_EXPR_INTERVAL = 2\nPOLLING_INTERVAL = 1\n" + settings)
        self.follow(recipe["HTCondor"].splitlines()[0] + "\n" + manual_commands("HTCondor")[0].splitlines()[-2])
        self.pool.start().wait_for_slots(1, "SlotgpuHealthy")

    def submit(self, script, user, backfill):
        lines = BACKFILL_LINES.splitlines() if backfill else ["request_gpus = 1"]
        job = self.pool.submit(user, script, *lines, "request_memory = 1024")
        self.jobs[job.id] = job
        return job.id

    def wait_for(self, job, text):
        self.jobs[job].wait_for(text)

    def was_evicted(self, job):
        return "Job was evicted" in self.jobs[job].file("log")

    def is_held(self, job):
        return self.jobs[job].ad()["JobStatus"] == HELD

    def clear(self):
        self.pool.clear()

    def logs(self):
        return self.pool.logs()


class Slurm(Site):
    def __init__(self, machine, recipe, policy=""):
        super().__init__(machine, policy)
        options = recipe["Slurm"].splitlines()[0].split()[3:]
        self.cluster, self.users = Cluster(machine, *options), {}
        self.gres = "shard" if "--shards" in options else "gpu"

    def submit(self, script, user, backfill):
        job = self.cluster.submit(f"--gres={'backfill' if backfill else self.gres}:1", script, user)
        self.users[job] = user
        return job

    def wait_for(self, job, text):
        self.cluster.wait_for_output(job, text, self.users[job])

    def was_evicted(self, job):
        return self.cluster.show(job)["Restarts"] != "0"

    def is_held(self, job):
        return "held" in self.cluster.show(job)["Reason"].lower()

    def clear(self):
        self.machine.run("scancel", "--partition", "all")
        self.cluster.wait()

    def logs(self):
        return self.machine.run("sh", "-c", "tail /var/log/slurm/*").out


SCHEDULERS = [pytest.param(HTCondor, marks=needs_sharing), Slurm]


@pytest.fixture(scope="module", params=SCHEDULERS)
def lending_site(make_machine, request):
    return request.param(make_machine(nvidia=1), BACKFILL)


@pytest.fixture(scope="module", params=SCHEDULERS)
def notebook_site(make_machine, request):
    site = request.param(make_machine(nvidia=1), NOTEBOOKS, NOTEBOOK_POLICY.replace("10m", "1s"))
    ballast = site.machine.start(site.machine.client, "alloc", 16384 - 40 - 600, "--hold", 86400)
    assert ballast.stdout.readline() == "ok\n"
    return site


@pytest.fixture
def site(lending_site):
    yield lending_site
    lending_site.clear()


@pytest.fixture
def notebooks(notebook_site):
    yield notebook_site
    notebook_site.clear()


def test_backfill_runs_on_an_owners_idle_card_and_yields_when_the_owner_returns(site):
    machine = site.machine
    owner = site.start_after_signal("owner", f"{machine.client} {BURN}")
    site.wait_for(owner, "idle")
    backfill = site.start("low", f"exec {machine.client} {BURN}", "bob", backfill=True)
    wait_for("backfill's work", lambda: busy_seconds(machine, "low") > 0.5, site.logs)
    site.signal("owner")
    wait_for("the owner's work", lambda: busy_seconds(machine, "owner") > 0.5)
    before = machine.truths()
    wait_for("more of it", lambda: busy_seconds(machine, "owner") > before["owner"]["busy_s"] + 2)
    assert busy_seconds(machine, "low") - before["low"]["busy_s"] < 0.4

    of_owner, of_backfill = (site.record(job)["gpus"][0] for job in (owner, backfill))
    assert (of_owner["class"], of_owner["share"], of_owner["held_back_seconds"]) == ("owner", 1, 0)
    assert of_backfill["class"] == "backfill" and 0 < of_backfill["share"] < 0.8
    machine.run(SLOTGPU, "pause", owner, user="ann")
    wait_for("backfill's return", lambda: busy_seconds(machine, "low") > before["low"]["busy_s"] + 1)
    assert not site.was_evicted(backfill)


def test_backfill_is_evicted_for_an_owners_memory(site):
    allocate = f"{site.machine.client} alloc 10000 --hold 600"
    backfill = site.start("full", f"exec {allocate}", "bob", backfill=True)
    site.wait_for(backfill, "ok")
    owner = site.start("needy", f"exec {allocate}")
    site.wait_for(owner, "ok")
    wait_for("the eviction in the log", lambda: site.was_evicted(backfill), site.logs)
    assert site.record(backfill)["eviction_asked"] and site.record(owner)["refused_allocations"] == 0
    if isinstance(site, HTCondor):
        assert "GlobalJobId" not in site.follow("grep significant_attrs /var/log/condor/NegotiatorLog").out


def test_an_idle_owner_is_held_and_backfill_is_not(site):
    recipe = HOLDING[type(site).__name__].replace("7200", "6")
    site.follow(recipe)
    backfill = site.start("waiting", "echo idle; exec sleep 600", "bob", backfill=True)
    site.wait_for(backfill, "idle")
    owner = site.start("working", f"exec {site.machine.client} {BURN} --duty 5")
    wait_for("the owner's work", lambda: busy_seconds(site.machine, "working"), site.logs)
    time.sleep(11)
    site.follow(recipe)
    assert not site.is_held(owner)
    site.follow("pkill -STOP -u ann cu-client")
    wait_for("the hold", lambda: (isinstance(site, Slurm) and not site.follow(recipe)) or site.is_held(owner),
             site.logs)
    assert not site.is_held(backfill)
    if isinstance(site, HTCondor):
        site.follow("condor_release $job", owner)
        site.jobs[owner].wait_for("Job executing", "log", times=2)
        time.sleep(3)
        assert site.jobs[owner].file("log").count("Job was held") == 1
        site.follow("rm /etc/condor/config.d/91-idle-gpus; condor_reconfig")


def test_notebooks_take_a_card_in_turn(notebooks):
    jobs = {}
    for name, user in (("one", "ann"), ("two", "bob")):
        jobs[name] = notebooks.start(name, f"python3 /home/notebook.py {name}", user)
        notebooks.wait_for(jobs[name], "holding")
    assert notebooks.on_card("one") == 0
    gpu, = notebooks.record(jobs["one"])["gpus"]
    assert (gpu["share"], gpu["memory_limit_bytes"]) == (0.25, None) and gpu["parked_bytes"] > 300 << 20
    if isinstance(notebooks, HTCondor):
        wait_for("the ad", lambda: notebooks.jobs[jobs["one"]].ad().get("ChirpGPUsParkedSeconds"))
    for name, job in jobs.items():
        notebooks.signal(name)
        notebooks.wait_for(job, "intact")


def test_a_suspended_job_frees_its_card(notebooks):
    suspend, resume = SUSPENDING[type(notebooks).__name__].splitlines()
    job = notebooks.start("suspended", "exec python3 /home/notebook.py suspended")
    notebooks.wait_for(job, "holding")
    notebooks.follow(suspend, job)
    wait_for("the stop", lambda: "T" in notebooks.follow("ps -o stat= -C python3").out, notebooks.logs)
    assert notebooks.on_card("suspended") == 0
    notebooks.signal("suspended")
    notebooks.follow(resume, job)
    notebooks.wait_for(job, "intact")


def test_slurm_makes_a_partition_backfill_and_names_an_arrays_task(make_machine):
    machine = make_machine(nvidia=1)
    Site(machine, "[partition spare]\nclass = backfill\n")
    cluster = Cluster(machine, "--shards", 4, conf="PartitionName=spare Nodes=ALL State=UP\n")
    job = cluster.submit("-p spare --gres=shard:1 --array=3,4", "SLURM_JOB_PARTITION=all srun sleep 600")
    wait_for("both tasks", lambda: len(cluster.records()) == 2)
    machine.run(SLOTGPU, "pause", f"{job}_3", user="ann")
    assert [record["job"] for record in cluster.records() if record["paused"]] == [cluster.show(f"{job}_3")["JobId"]]
    assert [record["gpus"][0]["class"] for record in cluster.records()] == ["backfill"] * 2


OWN_BACKFILL_SLOT = """
SLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1_START = TARGET.Owner == "ann"
SLOT_TYPE_2 = 100%\nSLOT_TYPE_2_PARTITIONABLE = true\nNUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2_START = TARGET.Owner == "bob"
SLOT_TYPE_2_BACKFILL = true
"""


@needs_sharing
@pytest.mark.parametrize("options, policy, settings", [("--repeat 2", "[user bob]\nclass = backfill\n", ""),
                                                       ("", "", OWN_BACKFILL_SLOT)], ids=["policy", "own slot"])
def test_htcondor_evicts_backfill_that_has_its_class_in_another_way(make_machine, options, policy, settings):
    recipe = {"HTCondor": BACKFILL["HTCondor"].replace("--backfill", options)}
    site = HTCondor(make_machine(nvidia=1), recipe, policy, settings)
    allocate = f"exec {site.machine.client} alloc 10000 --hold 600"
    backfill = site.start("low", allocate, "bob")
    site.wait_for(backfill, "ok")
    site.wait_for(site.start("owner", allocate), "ok")
    wait_for("the eviction in the log", lambda: site.was_evicted(backfill), site.logs)


@needs_sharing
def test_each_card_has_its_shares_for_owners_and_one_backfill_slot(make_machine):
    recipe = {"HTCondor": BACKFILL["HTCondor"].replace("--backfill", "--backfill --divide 2 --packed")}
    site = HTCondor(make_machine(nvidia=2), recipe)
    cards = site.machine.pci(0, 1)
    slots = [(slot.get("BackfillSlot"), slot["Cpus"], slot["Memory"], site.pool.cards(slot))
             for slot in site.pool.wait_for_slots(3)]
    assert slots == [(None, 6, 7168, sorted(cards * 2)), (True, 1, 512, cards[:1]), (True, 1, 512, cards[1:])]
    assert site.machine.run(SLOTGPU, "doctor", status=None).out.count("condor") == 0
