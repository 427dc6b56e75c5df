"""A seeded random mix of jobs on a real Slurm, against Slurm's own logs and the simulator's truth.

MODEL_JOBS and MODEL_SEED set its size and its seed. With -s, it prints its figures.
"""
import os
import random
import re
import time
from datetime import datetime

import pytest
from assignments import slurm_cards
from marks import timed
from simnode import finish
from slurm import Cluster

JOBS, SEED = int(os.environ.get("MODEL_JOBS", 16)), int(os.environ.get("MODEL_SEED", 1))
CARDS, SHARDS, MOST_QUEUED = 4, 4, 5

# It undoes what Slurm has set, as scripts do, and works on each card that it then finds.
WORK = """#!/bin/sh
export RIG_JOB=$SLURM_JOB_ID
unset CUDA_VISIBLE_DEVICES
for device in $(cu-client list | awk '/^[0-9]/ { print $1 }'); do
    cu-client burn --device $device --kernel-us 20000 --duty 30 --seconds $1
done
"""

# A job is cancelled only once its file is there, since Slurm then forgets its cards.
LOG_CARDS = """#!/bin/sh
cd /var/log/slurm
/usr/bin/scontrol -d show job $SLURM_JOB_ID >new-$SLURM_JOB_ID && /bin/mv new-$SLURM_JOB_ID job-$SLURM_JOB_ID
"""
LOGS = "Prolog=/etc/slurm/log-cards\nJobCompType=jobcomp/filetxt\nJobCompLoc=/var/log/slurm/ended\n"


def commands(chance):
    """Each kind of job in turn, as a shell command that waits for a job only if it has to."""
    def gres():
        return chance.choice(["--gres=gpu:1", "--gres=gpu:2", *(f"--gres=shard:{count}" for count in (1, 1, 2, 3))])

    def work():
        return f"/tmp/work {chance.choice([0.4, 0.7, 1.2])}"

    def batch(options, script):
        return f"sbatch --parsable -o /dev/null {options} --wrap '{script}'"

    kinds = [
        lambda: batch(gres(), work()),
        lambda: f"srun {gres()} {work()}",
        lambda: f"salloc {gres()} sleep {chance.randint(1, 3)}",
        lambda: f"salloc {gres()} sh -c 'srun --gres=none true; sleep 1; srun {work()}; sleep 1'",
        lambda: batch("-n2 --gres=shard:2", f"srun -n1 --exact --gres=shard:1 {work()} & " * 2 + "wait"),
        lambda: batch("-n2 --gres=gpu:2", f"srun --gpus-per-task=1 {work()}"),
        lambda: f"srun {gres()} {batch(gres(), work())}",
        lambda: f"""job=$({batch(gres(), "/tmp/work 30")})
                    until [ -e /var/log/slurm/job-$job ]; do sleep 0.2; done; sleep {chance.choice([0, 1, 2])}
                    scancel {chance.choice(["", "--full --signal=KILL"])} $job || scancel $job""",
    ]
    while True:
        yield from (kind() for kind in chance.sample(kinds, len(kinds)))


def submit_all(cluster):
    """`collect` runs all the while."""
    chance, started = random.Random(SEED), []
    for _, command in zip(range(JOBS), commands(chance)):
        while len(cluster.machine.run("squeue", "-h").lines) >= MOST_QUEUED:
            cluster.shell("slotgpu collect", user=None)
            time.sleep(0.3)
        started.append(cluster.machine.start("sh", "-c", command, user=chance.choice(["ann", "bob"])))
        time.sleep(0.1)
    for process in started:
        finish(process)
    cluster.wait()
    cluster.shell("slotgpu collect", user=None)


def slurms_jobs(machine):
    """Each job's user, its seconds, and its share of each of its cards."""
    cards, jobs = slurm_cards(machine), {}
    for line in machine.path("/var/log/slurm/ended").read_text().splitlines():
        fields = dict(re.findall(r"(\w+)=(\S*)", line))
        gres = re.search(r" GRES=(\S*)", machine.path(f"/var/log/slurm/job-{fields['JobId']}").read_text())[1]
        if whole := re.search(r"IDX:(.*)\)", gres):
            ranges = (part.split("-") for part in whole[1].split(","))
            shares = {cards[number]: 1 for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}
        else:
            shares = {card: int(part) / SHARDS for card, part in zip(cards, re.findall(r"(\d+)/", gres)) if int(part)}
        seconds = datetime.fromisoformat(fields["EndTime"]) - datetime.fromisoformat(fields["StartTime"])
        jobs[fields["JobId"]] = fields["UserId"].split("(")[0], seconds.total_seconds(), shares
    return jobs


@timed
def test_the_records_agree_with_slurm_and_with_the_cards(make_machine):
    machine = make_machine(nvidia=CARDS)
    machine.write("/tmp/work", WORK, 0o755)
    machine.write("/etc/slurm/log-cards", LOG_CARDS, 0o755)
    cluster = Cluster(machine, "--shards", SHARDS, conf=LOGS)
    submit_all(cluster)

    jobs, records = slurms_jobs(machine), [record for record in cluster.records() if not record["parent"]]
    assert sorted(record["job"] for record in records) == sorted(jobs) and len(jobs) >= JOBS
    assert not list(machine.path("/run/slotgpu").glob("*.ledger"))
    truths = {gpu["pci"]: machine.truths(number) for number, gpu in enumerate(machine.gpus)}
    errors, billed, true = [], 0, 0
    for record in records:
        user, seconds, shares = jobs[record["job"]]
        used = {card: truth[record["job"]]["busy_s"] for card, truth in truths.items() if record["job"] in truth}
        assert {card for card in used if used[card]} <= set(shares), record
        assert ({gpu["pci"]: gpu["share"] for gpu in record["gpus"]}, record["user"]) == (shares, user)
        assert not record["degraded"], record
        errors.append(abs(record["wall_seconds"] - seconds))
        billed += sum(gpu["gpu_seconds"] for gpu in record["gpus"])
        true += sum(used.values())
    print(f"{len(jobs)} jobs; time held is off by at most {max(errors):.2f} s; {billed:.1f} GPU seconds of {true:.1f}")
    assert max(errors) <= 2 and true > 0
    assert billed == pytest.approx(true, rel=0.15)
