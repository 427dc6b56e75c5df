"""A seeded mix of jobs, evictions and suspensions on real HTCondor, against its own log and the simulator's truth.

MODEL_JOBS gives the number of jobs, and MODEL_SEED the seed. With -s it prints its figures.
"""
import collections
import itertools
import os
import random
import re
import time
from dataclasses import dataclass
from datetime import datetime

import pytest
from marks import timed
from pool import Pool, needs_sharing
from simnode import TIMEOUT

JOBS = int(os.environ.get("MODEL_JOBS", 12))
SEED = int(os.environ.get("MODEL_SEED", 1))
CARD_MIB = 16384
EXECUTED, EVICTED, TERMINATED, SUSPENDED = 1, 4, 5, 10

# A job that is to be disturbed says so once its work is under way, and stays until that has been done.
SCRIPT = """#!/bin/sh
name=$1 gpus=$2 seconds=$3 duty=$4 fate=$5
export RIG_JOB=$name.$(sed -n 's/^NumShadowStarts = //p' "$_CONDOR_JOB_AD")
for device in $(seq 0 $((gpus - 1))); do
    {client} burn --device $device --kernel-us 20000 --duty $duty --seconds $seconds --wait blocking-event &
done
if [ $fate != none ] && [ ! -e /run/lock/done-$name ]; then
    sleep 0.7
    touch /run/lock/ready-$name
    until [ -e /run/lock/done-$name ]; do sleep 0.2; done
    [ $fate != evict ] || sleep 600
fi
wait
"""


@dataclass
class Plan:
    user: str
    gpus: int
    mib: int  # 0 for whole cards
    seconds: float
    duty: int
    fate: str
    id: str = ""


@dataclass
class Run:
    """As the user log has it."""
    number: int
    attempt: int
    start: float
    end: float = 0
    cards: tuple = ()


def make_plans():
    """Every kind and every fate comes up, however few the jobs."""
    choose = random.Random(SEED)
    kinds = list(itertools.islice(itertools.cycle(["sliver", "whole", "sliver", "several"]), JOBS))
    fates = list(itertools.islice(itertools.cycle(["none", "evict", "none", "suspend", "none"]), JOBS))
    choose.shuffle(kinds)
    choose.shuffle(fates)
    return [Plan(choose.choice(["ann", "bob"]), choose.choice([2, 2, 3]) if kind == "several" else 1,
                 choose.choice([1000, 2500, 4096, 6000, 9000]) if kind == "sliver" else 0,
                 round(choose.uniform(1, 2.5), 2), choose.choice([30, 60, 100]), fate)
            for kind, fate in zip(kinds, fates)]


def submit(pool, number, plan):
    pool.machine.write("/tmp/model.sub", "\n".join([
        "executable = /etc/model.sh", f"arguments = j{number} {plan.gpus} {plan.seconds} {plan.duty} {plan.fate}",
        f"log = j{number}.log", "should_transfer_files = yes", f"request_gpus = {plan.gpus}",
        *[f"gpus_minimum_memory = {plan.mib}"] * bool(plan.mib), "queue", ""]))
    plan.id = pool.machine.run("condor_submit", "-terse", "/tmp/model.sub", user=plan.user).out.split()[0]


def events(pool, number, plan):
    text = pool.machine.path(f"/home/{plan.user}/j{number}.log").read_text()
    return [(int(code), datetime.fromisoformat(when).timestamp(), body)
            for code, when, body in re.findall(r"^(\d+) \(\S+\) (\S+[ T][\d:.]+)(.*?)^\.\.\.$", text, re.M | re.S)]


def follow(pool, number, plan):
    """Yields until the job has ended, and disturbs it on the way."""
    def has(code):
        return any(event[0] == code for event in events(pool, number, plan))

    if plan.fate != "none":
        while not pool.machine.path(f"/run/lock/ready-j{number}").exists():
            yield
        if plan.fate == "evict":
            pool.machine.run("condor_vacate_job", *["-fast"] * (number % 2), plan.id, user=plan.user)
        else:
            pool.machine.run("condor_suspend", plan.id, user=plan.user)
            while not has(SUSPENDED):
                yield
            until = time.monotonic() + 1 + number % 3
            while time.monotonic() < until or pool.machine.run("condor_continue", plan.id, user=plan.user,
                                                               status=None).status:
                yield
        pool.machine.write(f"/run/lock/done-j{number}", "")
    while not has(TERMINATED):
        yield


def run_all(pool, plans):
    """With up to twelve jobs in the queue at once."""
    waiting, active = collections.deque(enumerate(plans)), []
    deadline = time.monotonic() + TIMEOUT
    while waiting or active:
        if waiting and len(active) < 12:
            submit(pool, *waiting[0])
            active.append(follow(pool, *waiting.popleft()))
        else:
            time.sleep(0.1)
        going = [job for job in active if next(job, "ended") != "ended"]
        if len(going) < len(active):
            deadline = time.monotonic() + TIMEOUT
        active = going
        assert time.monotonic() < deadline, pool.machine.run("condor_q", "-allusers", "-nobatch").out + pool.logs()


def logged_runs(pool, number, plan):
    runs = []
    for code, when, body in events(pool, number, plan):
        if code == EXECUTED:
            runs.append(Run(number, len(runs) + 1, when))
        elif code in (EVICTED, TERMINATED):
            assigned = re.search(r'^\s*GPUs +:.*"(.*)"', body, re.M | re.I)[1]
            runs[-1].end, runs[-1].cards = when, tuple(pool.cards({"AssignedGPUs": assigned}))
    return runs


@timed
@needs_sharing
def test_the_records_agree_with_htcondors_log_and_with_the_truth(make_machine):
    pool = Pool(make_machine(nvidia=4))
    machine, plans = pool.machine, make_plans()
    pool.configure("50-site", "DEFAULT_USERLOG_FORMAT_OPTIONS = ISO_DATE SUB_SECOND")
    machine.write("/etc/model.sh", SCRIPT.replace("{client}", machine.client), 0o755)
    run_all(pool.set_up_slotgpu("--share", "all").start(), plans)

    runs = [run for number, plan in enumerate(plans) for run in logged_runs(pool, number, plan)]
    records = {(record["job"].split("#")[1], record["attempt"]): record for record in machine.records()}
    truths = {gpu["pci"]: machine.truths(number) for number, gpu in enumerate(machine.gpus)}
    assert len(runs) == len(records) == JOBS + sum(plan.fate == "evict" for plan in plans)

    held_errors, recorded = [], 0
    for run in runs:
        plan, label = plans[run.number], f"j{run.number}.{run.attempt}"
        record = records[plan.id, run.attempt]
        assert len(set(run.cards)) == plan.gpus and {pci for pci in truths if label in truths[pci]} <= set(run.cards)
        assert [(gpu["pci"], gpu["share"]) for gpu in record["gpus"]] == [
            (pci, pytest.approx(plan.mib / CARD_MIB or 1, abs=1e-5)) for pci in run.cards]
        assert (record["user"], record["degraded"]) == (plan.user, False), record
        held_errors.append(abs(record["wall_seconds"] - (run.end - run.start)))
        recorded += sum(gpu["gpu_seconds"] for gpu in record["gpus"])

        # The log has a run's end a moment after its card was given up.
        for pci in run.cards:
            assert sum(plans[other.number].mib or CARD_MIB for other in runs
                       if pci in other.cards and other.start <= run.start < other.end - 0.5) <= CARD_MIB, run

    truth = sum(row["busy_s"] for rows in truths.values() for row in rows.values())
    print(f"\n{JOBS} jobs, seed {SEED}: {len(runs)} runs, {sum(plan.fate == 'suspend' for plan in plans)} suspended; "
          f"time held off by at most {max(held_errors):.2f} s; {recorded:.1f} GPU s recorded, truth {truth:.1f}")
    assert max(held_errors) <= 2
    assert recorded == pytest.approx(truth, rel=0.05)
