"""Jobs that hold GPU memory with known bytes in it, and a crowd of them that take one card in turn."""
import json
import os
import random
import select
import signal
import time

from history import ask
from holder import BYTES, HOLDER
from simnode import TIMEOUT, Node, python

OUT_OF_MEMORY = 2

# Takes what room it can get, as fast as it can, and gives it back.
RACER = python("""
    import random, time
    from gpuapi import *
    library, address = cuda(), c_uint64()
    cuda_context(library)
    show("ready")
    while True:
        if library.cuMemAlloc_v2(byref(address), c_size_t(random.randrange(2, 120) << 20)) == 0:
            time.sleep(random.random() / 50)
            ok(library.cuMemFree_v2(address))
""")


def other_users(node, count):
    """Users who can start jobs on the node, or only this one if it is not root."""
    node.state.mkdir(exist_ok=True)
    node.state.chmod(0o1777)
    return [61001 + number if os.geteuid() == 0 else None for number in range(count)]


def gpu_of(node, name):
    return node.record(name)["gpus"][0]


def busy_seconds(node, name):
    return node.truth(name)["busy_s"]


def start_holder(node, name, options="", mib=0, env=None, gpus="0", **where):
    """Its `own_pid` is that of the process with the memory."""
    job = node.start_job(f"{gpus} --job {name} {options}", *python(HOLDER),
                         env={**BYTES, "RIG_JOB": name, **(env or {})}, **where)
    line = job.stdout.readline()
    assert line, job.communicate()
    job.own_pid = json.loads(line)
    assert not mib or ask(job, f"hold({mib})") == 0
    return job


def tell(job, line):
    print(line, file=job.stdin, flush=True)


def has_answered(job, seconds):
    return bool(select.select([job.stdout], [], [], seconds)[0])


def answer(job):
    assert has_answered(job, TIMEOUT), "the job does not answer"
    line = job.stdout.readline()
    assert line, f"the job has died: {job.communicate()}"
    return json.loads(line)


def fill_card(node, left_mib):
    """Leaves that much of the first card, so that small jobs are enough to oversubscribe it."""
    ballast = node.start("cu-client", "alloc", 16384 - 40 - left_mib, "--hold", 86400,
                         env={"CUDA_VISIBLE_DEVICES": node.uuid(0), "RIG_JOB": "ballast"})
    assert ballast.stdout.readline() == "ok\n"


def take_turns(node: Node, cycles: int, seed: int) -> dict[str, int]:
    """Three jobs of three users are woken at random on a card that has room for one, beside a racer.

    Some are killed, mostly in the middle of a move. Returns counts, once so many have come back from parking.
    """
    chance, counts = random.Random(seed), {"restores": 0, "kills": 0, "started": 0}
    users = other_users(node, 4)
    node.policy("park_after = 0\nwhen_full = wait")
    fill_card(node, 250)

    def start(place):
        counts["started"] += 1
        name = f"turn{counts['started']}"
        return name, start_holder(node, name, "--memory 1G", 60, user=users[place])

    jobs = [start(place) for place in range(3)]
    racer = node.start_job("0 --job racer", *RACER, env=BYTES, user=users[3])
    assert racer.stdout.readline()
    while counts["restores"] < cycles:
        held = node.truths()
        parked = [place for place, (name, _) in enumerate(jobs) if not held[name]["mem_mib"]]
        woken = chance.sample(parked, chance.randint(1, len(parked)))
        for place in woken:
            tell(jobs[place][1], "check()")
        victim = chance.randrange(3) if chance.random() < 0.15 else None
        if victim is not None:
            time.sleep(chance.random() * 0.4)
            os.kill(jobs[victim][1].own_pid, signal.SIGKILL)
            counts["kills"] += 1
        for place in woken:
            assert place == victim or answer(jobs[place][1]) is True, f"{jobs[place][0]} has lost bytes"
            counts["restores"] += place != victim
        if victim is not None:
            jobs[victim][1].communicate()
            jobs[victim] = start(victim)
    assert racer.poll() is None, racer.communicate()
    assert all(ask(job, "check()") for _, job in jobs)

    # The library says so when a restore has met a full card.
    assert not [record for record in node.records() if "outside slotgpu" in (record["first_message"] or "")]
    return counts
