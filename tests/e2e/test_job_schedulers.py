"""`slotgpu job` under real HTCondor and real Slurm, by their own ids, and its advice put to use."""
import pytest
from browser import tiles
from machine import SLOTGPU, wait_for
from marks import timed
from pool import Pool, needs_sharing
from slurm import Cluster

BURN = "burn --kernel-us 1000 --sync-every 20 --wait blocking-event --seconds"


class HTCondor:
    quarter = ["request_gpus = 1", "gpus_minimum_memory = 4GB"]
    eighth = ["request_gpus = 1", "gpus_minimum_memory = 1GB"]
    half = ["request_gpus = 1", "gpus_minimum_memory = 7GB"]
    one, two = ["request_gpus = 1"], ["request_gpus = 2"]

    def __init__(self, machine):
        self.machine, self.jobs = machine, {}
        self.pool = Pool(machine).set_up_slotgpu("--share", "all").start()
        self.pool.wait_for_slots(1, "SlotgpuHealthy")

    def submit(self, request, script, user="ann"):
        job = self.pool.submit(user, script, *request)
        self.jobs[job.id] = job
        return job.id

    def output(self, job):
        return self.jobs[job].output()

    def clear(self):
        self.pool.clear()


class Slurm:
    quarter, eighth, half = (["#SBATCH --gres=shard:" + count] for count in "214")
    one, two = ["#SBATCH --gres=gpu:1"], ["#SBATCH --gres=gpu:2"]

    def __init__(self, machine):
        self.machine, self.cluster = machine, Cluster(machine, "--shards", "8")

    def submit(self, request, script, user="ann"):
        self.machine.write(f"/home/{user}/job.sh", "\n".join(["#!/bin/sh", *request, script, ""]))
        return self.machine.run("sbatch", "--parsable", "-o", "%j.out", "job.sh", user=user).out.strip()

    def output(self, job):
        self.cluster.wait(job)
        return self.cluster.output(job)

    def clear(self):
        self.machine.run("scancel", "--partition", "all")
        self.cluster.wait()


@pytest.fixture(scope="module", params=[pytest.param(HTCondor, marks=needs_sharing), Slurm])
def shared_site(make_machine, request):
    return request.param(make_machine(nvidia=2))


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.clear()


def explain(site, job):
    """As its owner, once root has collected it."""
    site.machine.run(SLOTGPU, "collect")
    found = site.machine.run(SLOTGPU, "job", job, "--json", user="ann").json
    assert site.machine.run(SLOTGPU, "job", job, user="ann").out.startswith(f"Job {job} of ann ran for ")
    return [cause["id"] for cause in found["causes"]], found["request"]


def run(site, request, script):
    job = site.submit(request, script)
    site.output(job)
    return explain(site, job)


def test_a_capped_job_succeeds_with_the_request_that_it_is_given(site):
    script = f"{site.machine.client} alloc 2000 3500 && echo fits"
    causes, request = run(site, site.quarter, script)
    assert causes[0] == "cap" and request == site.half
    assert "fits" in site.output(site.submit(request, script))


@timed
def test_a_job_that_a_neighbour_slowed_is_told_to_take_a_whole_card(site):
    site.submit(site.quarter, f"RIG_JOB=neighbour exec {site.machine.client} {BURN} 600", "bob")
    wait_for("the neighbour", lambda: any(site.machine.truth("neighbour", card)["busy_s"] for card in (0, 1)))
    assert run(site, site.quarter, f"{site.machine.client} {BURN} 3") == (["neighbour"], site.one)


def test_a_job_that_idled_is_told_to_take_a_share(site):
    script = f"{site.machine.client} {BURN} 0.05; sleep 4; echo done"
    causes, request = run(site, site.one, script)
    assert (causes, request) == (["idle"], site.eighth)
    assert "done" in site.output(site.submit(request, script))


@timed
def test_a_job_that_never_touched_its_second_card_is_told_to_take_one(site):
    assert run(site, site.two, f"{site.machine.client} {BURN} 4") == (["untouched"], site.one)


def test_a_job_shows_itself(site):
    job = site.submit(site.quarter, f"{SLOTGPU} job")
    assert f"Job {job} of ann has run for" in site.output(job) and " 25% " in site.output(job)


def test_the_reports_totals_equal_usages(site):
    site.output(site.submit(site.quarter, f"{site.machine.client} {BURN} 0.3"))
    site.clear()
    site.machine.run(SLOTGPU, "collect")
    site.machine.run(SLOTGPU, "report", "-o", "/home/report.html", "/var/lib/slotgpu")
    total = site.machine.run(SLOTGPU, "usage", "--by", "host", "--json", "/var/lib/slotgpu").json
    found = tiles(site.machine.path("/home/report.html"))
    assert [found["held"], found["used"] * 3600, found["wasted"]] == pytest.approx(
        [total["gpu_hours_held"], total["gpu_seconds"], total["gpu_hours_wasted"]]) and found["used"] > 0


def test_an_arrays_task_is_found_by_its_id_in_the_history_alone(make_machine):
    site = Slurm(make_machine(nvidia=2))
    array = site.submit([*site.one, "#SBATCH --array=3,4", "#SBATCH -J 'x ArrayJobId=1'"],
                        '[ "$SLURM_ARRAY_TASK_ID" = 4 ] || sbatch --parsable --gres=gpu:1 --wrap true >child')
    site.cluster.wait()
    site.machine.run(SLOTGPU, "collect")
    child = site.machine.path("/home/ann/child").read_text().strip()
    for typed in (f"{array}_3", f"{array}_4", child):
        assert site.machine.run(SLOTGPU, "job", typed, "/var/lib/slotgpu").out.startswith(f"Job {typed} of ann")
