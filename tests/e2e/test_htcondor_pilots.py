"""Pilots without root, whose startds join a real HTCondor pool."""
import json

import pytest
from containers import IMAGE, SIMULATOR, needs_image
from machine import BUILD, wait_for
from pool import QUICK_CRON, Pool, manual_commands, needs_sharing
from simnode import finish, listed

PLAIN_PILOT, GLIDEIN = manual_commands("Pilots")

# What glideinWMS's wrapper does that concerns us. It drops the preload, starts Apptainer itself with the scratch
# directory as /srv, runs again inside, and there points HTCondor's variables at /srv.
GLIDEIN_WRAPPER = f"""#!/bin/sh
if [ -n "$IS_INSIDE" ]; then
    export _CONDOR_SCRATCH_DIR=/srv _CONDOR_JOB_IWD=/srv _CONDOR_JOB_AD=/srv/.job.ad _CONDOR_MACHINE_AD=/srv/.machine.ad
    exec "$@"
fi
unset LD_PRELOAD LD_LIBRARY_PATH
cp "$0" .wrapper
export APPTAINERENV_IS_INSIDE=1 APPTAINERENV__CONDOR_SLOT="$_CONDOR_SLOT"
exec /usr/bin/apptainer --quiet exec --home "$PWD:/srv" --pwd /srv --ipc --contain --pid $OPTIONS \\
    {" ".join(map(str, SIMULATOR))} {IMAGE} /srv/.wrapper "/srv/${{1##*/}}"
"""


@pytest.fixture(scope="module")
def pool(make_machine):
    """It has no startd of its own."""
    pool = Pool(make_machine(nvidia=4))
    pool.configure("50-no-startd", "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD")
    pool.machine.run("slotgpu", "condor", "config", "--submit", "-o", "/etc/condor/config.d/90-slotgpu-submit")
    return pool.start(0)


@pytest.fixture
def bare_site(pool):
    """A site that has never heard of slotgpu."""
    pool.machine.run("rm", "-rf", "/run/slotgpu")
    yield pool
    pool.machine.run("install", "-d", "-m", "1777", "/run/slotgpu")


def stop_pilot(pool, user):
    pool.follow('kill -QUIT "$(pgrep -u "$(id -u)" -x condor_master)"', user=user)
    wait_for("the pilot's end", lambda: pool.machine.run("pgrep", "-u", user, "condor_", status=None).status, pool.logs)
    pool.machine.run("rm", "-r", f"/home/{user}/pilot/condor_config.d")


def burn(pool, seconds):
    return f"{pool.machine.client} burn --kernel-us 20000 --seconds {seconds} --wait blocking-event"


def history(pool, path):
    file = pool.machine.path(path)
    return {record["job"]: record for record in map(json.loads, file.read_text().splitlines())} if file.exists() else {}


def test_a_pilot_runs_payloads_on_its_own_cards_and_each_is_billed_once(pool):
    machine = pool.machine
    pool.start_pilot("bob", "--gpus", "3,1", "--job", "pilot")
    assert sorted(pool.cards(pool.wait_for_slots(1)[0])) == machine.pci(1, 3)

    def submit(name):
        return pool.submit("ann", f"""
            touch /run/lock/up-{name}
            until [ -e /run/lock/up-a -a -e /run/lock/up-b ]; do sleep 0.1; done
            CUDA_VISIBLE_DEVICES=0,1,2,3 {machine.client} list
            {burn(pool, 0.5)}
            {BUILD}/slotgpu run --gpus {machine.gpus[0]["pci"]} true || echo refused""", "request_gpus = 1")

    jobs = submit("a"), submit("b")
    assert sorted(listed(job.output()) for job in jobs) == [machine.pci(1), machine.pci(3)]
    assert all("refused" in job.output() for job in jobs)
    payloads = [machine.record(job.history()["GlobalJobId"]) for job in jobs]
    assert [(record["parent"], record["claimed_user"]) for record in payloads] == 2 * [("pilot", "ann")]
    seconds = [job.history()["ChirpGPUsSeconds"] for job in jobs]
    assert seconds == [record["gpus"][0]["gpu_seconds"] for record in payloads] and min(seconds) > 0
    assert machine.tool("usage", "--by", "host", "--json").json["gpu_seconds"] == pytest.approx(sum(seconds), abs=0.01)
    stop_pilot(pool, "bob")


@needs_sharing
def test_the_manuals_pilot_shares_its_card_and_keeps_every_record(bare_site):
    pool, machine = bare_site, bare_site.machine
    home = pool.prepare_pilot("bob")
    pilot = machine.start("sh", "-ec", PLAIN_PILOT, user="bob", env={
        "CONDOR_CONFIG": f"{home}/condor_config", "SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": machine.gpus[2]["minor"],
        "TMPDIR": home})
    jobs = [pool.submit("ann", f"""
        touch /run/lock/sliver-{size}
        until [ -e /run/lock/sliver-3000 -a -e /run/lock/sliver-5000 ]; do sleep 0.1; done
        {machine.client} meminfo
        RIG_JOB=sliver-{size} {burn(pool, 2)}""", "request_gpus = 1", f"gpus_minimum_memory = {size}",
                        "environment = SLOTGPU_STATE_DIR=lost") for size in (3000, 5000)]
    assert "total 3000" in jobs[0].output() and "total 5000" in jobs[1].output()
    stop_pilot(pool, "bob")
    finish(pilot)

    records = history(pool, "/home/bob/usage.jsonl")
    payloads = [records[job.history()["GlobalJobId"]] for job in jobs]
    assert [(record["parent"], record["gpus"][0]["pci"]) for record in payloads] == 2 * [("7", *machine.pci(2))]
    truth = sum(machine.truth(f"sliver-{size}", 2)["busy_s"] for size in (3000, 5000))
    assert sum(record["gpus"][0]["gpu_seconds"] for record in payloads) == pytest.approx(truth, rel=0.3)


@needs_sharing
@needs_image
def test_a_glidein_keeps_its_payloads_caps_and_records_under_its_own_wrapper(bare_site):
    pool, machine = bare_site, bare_site.machine
    home = pool.prepare_pilot("ann")
    given = {"CUDA_VISIBLE_DEVICES": 0, "TMPDIR": home}
    pool.follow(f"cd {home}\n{GLIDEIN}", user="ann", env=given)

    # glideinWMS writes these only after the custom scripts have run.
    machine.write(f"{home}/wrapper", GLIDEIN_WRAPPER, 0o755)
    pool.prepare_pilot("ann", """
        USER_JOB_WRAPPER = $(LOCAL_DIR)/wrapper
        use feature : GPUs
        GPU_DISCOVERY_EXTRA = -extra
        MACHINE_RESOURCE_GPUs = 0
        SLOT_TYPE_1 = cpus=4, GPUs=100%
        SLOT_TYPE_1_PARTITIONABLE = true
        NUM_SLOTS_TYPE_1 = 1
        """)
    machine.write(f"{home}/condor_config.d/95-cron", QUICK_CRON)
    machine.start("condor_master", "-f", user="ann", env={**given, "CONDOR_CONFIG": f"{home}/condor_config"})
    jobs = [pool.submit("bob", "pwd; cu-client list; cu-client meminfo; cu-client burn --seconds 0.3",
                        "request_gpus = 1", "gpus_minimum_memory = 2GB", f'environment = "OPTIONS={options}"')
            for options in ("", "--cleanenv")]
    for job in jobs:
        assert job.output().startswith("/srv\n") and "total 2048" in job.output() and job.file("err") == ""
        assert listed(job.output()) == machine.pci(0)
    records = wait_for("both records", lambda: len(found := history(pool, f"{home}/log/slotgpu.jsonl")) >= 2 and found)
    assert {name: record["gpus"][0]["gpu_seconds"] for name, record in records.items()} == {
        job.history()["GlobalJobId"]: job.history()["ChirpGPUsSeconds"] for job in jobs}
    assert all(record["gpus"][0]["gpu_seconds"] > 0 and not record["degraded"] for record in records.values())
    stop_pilot(pool, "ann")
