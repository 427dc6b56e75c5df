"""A real HTCondor node whose configuration changes under it. The tests of one pool follow on from each other."""
import re
import shutil

import pytest
import release
from machine import BUILD, wait_for
from pool import DROP_IN, IDLE, QUICK_CRON, Pool, manual_commands, needs_sharing
from simnode import listed

pytestmark = needs_sharing

SITE_WRAPPER = '#!/bin/sh\necho wrapped\nexec "$@"\n'


@pytest.fixture(scope="module")
def pool(make_machine):
    """A working node with three cards, of which one is offline, and a wrapper and a START of its own."""
    pool = Pool(make_machine(nvidia=3))
    pool.machine.write("/etc/site-wrapper", SITE_WRAPPER, 0o755)
    pool.machine.run("install", "-d", "-m", "1777", "/var/lib/gpu-state")
    pool.configure("50-site", f"""
        use feature : GPUs
        use feature : PartitionableSlot
        GPU_DISCOVERY_EXTRA = -uuid
        OFFLINE_MACHINE_RESOURCE_GPUs = {pool.machine.uuid(0)}
        USER_JOB_WRAPPER = /etc/site-wrapper
        SLOT_TYPE_1_START = TARGET.Owner =!= "nobody"
        STARTER_JOB_ENVIRONMENT = "SLOTGPU_STATE_DIR=/var/lib/gpu-state"
        """)
    pool.configure("95-cron", QUICK_CRON)
    pool.machine.env["SLOTGPU_STATE_DIR"] = "/var/lib/gpu-state"
    return pool.start()


def size_seen(pool, *lines):
    job = pool.submit("ann", f"{pool.machine.client} list; {pool.machine.client} meminfo", "request_gpus = 1", *lines)
    assert job.output().startswith("wrapped\n") and listed(job.output()) == pool.machine.pci(1)
    return int(re.search(r"total (\d+)", job.output())[1]), job.record()["gpus"][0]["share"]


def doctor(pool, status):
    return pool.machine.run("slotgpu", "doctor", status=status).out


def test_a_drop_in_that_the_startd_has_not_read_keeps_the_sites_wrapper(pool):
    pool.set_up_slotgpu("--divide", 4)
    assert size_seen(pool) == (16384, 1)
    assert "condor-needs-restart" in doctor(pool, 1)


def test_caps_match_the_offer_until_the_startd_restarts_and_after(pool):
    pool.reconfigure('regexp("restart it", SlotgpuProblem)')
    assert size_seen(pool) == (16384, 1)
    assert pool.restart_startd()[0]["GPUs"] == 8
    doctor(pool, 0)

    drop_in = pool.machine.path(DROP_IN).read_text()
    pool.set_up_slotgpu("--repeat", 2).reconfigure('regexp("restart it", SlotgpuProblem)')
    assert size_seen(pool) == (4096, 0.25)
    pool.machine.write(DROP_IN, drop_in)
    pool.reconfigure('SlotgpuProblem == ""')


def test_the_sites_files_hold_in_a_job_and_in_a_login_to_it(pool):
    pool.machine.run("mkdir", "-p", "/srv/gpu")
    pool.machine.write("/srv/gpu/slotgpu.conf", "summary = on")
    pool.machine.write("/home/ann/off.conf", "mode = off")
    pool.machine.write("/home/ann/broken.map", "[slot")
    pool.follow(manual_commands("The site's settings")[0])
    pool.wait_for_slots(1, 'SlotgpuConfig != ""')
    job = pool.submit("ann", f"{pool.machine.client} meminfo; until [ -e /run/lock/go ]; do sleep 0.1; done",
                      "request_gpus = 1", 'environment = "SLOTGPU_CONFIG=/home/ann/off.conf '
                      'SLOTGPU_MAP=/home/ann/broken.map SLOTGPU_STATE_DIR=/home/ann/state"')
    assert "total 4096" in job.wait_for("total")
    login = pool.machine.run("condor_ssh_to_job", "-auto-retry", job.id, f"{pool.machine.client} alloc 3000 3000",
                             user="ann", status=None)
    pool.machine.write("/run/lock/go", "")
    assert login.out.split()[:2] == ["ok", "2"] and job.history()["ChirpGPUsMemoryUsage"] >= 3000
    assert job.record()["refused_allocations"] == 1 and job.file("err").startswith("slotgpu: ")
    assert not pool.machine.path("/home/ann/state").exists()


def test_shares_without_caps_are_not_stacked_while_observing(pool):
    pool.clear()
    pool.machine.write("/srv/gpu/slotgpu.conf", "mode = observe")
    pool.wait_for_slots(1, 'SlotgpuMode == "observe"')
    jobs = [pool.submit("ann", f"{pool.machine.client} alloc 12000; exec sleep 600", "request_gpus = 1")
            for _ in range(3)]
    wait_for("two jobs", lambda: sum("ok" in job.file("out") for job in jobs) == 2, pool.logs)
    pool.wait_for_cycles()
    assert sorted(pci for job in jobs[:2] for pci in pool.cards(job.ad())) == pool.machine.pci(1, 2)
    assert jobs[2].ad()["JobStatus"] == IDLE
    pool.machine.write("/srv/gpu/slotgpu.conf", "")
    assert jobs[2].wait_for("wrapped\n2")
    pool.clear()


def test_a_later_wrapper_starts_no_share_and_closes_the_sites_own_slot_type(pool):
    pool.configure("95-cron", "")
    pool.reconfigure()
    pool.configure("99-later", "USER_JOB_WRAPPER = /etc/site-wrapper")
    early = pool.submit("ann", "echo ran", "request_gpus = 1")
    assert "99-later" in early.wait_for("slotgpu: ", "log") and early.file("out") == ""

    pool.run_cron()
    assert "99-later" in pool.wait_for_slots(1, "SlotgpuHealthy == false")[0]["SlotgpuProblem"]
    late = pool.submit("bob", "echo ran", "request_gpus = 1")
    pool.wait_for_cycles()
    assert "NumShadowStarts" not in late.ad() and "condor-drop-in-overridden" in doctor(pool, 1)
    pool.configure("99-later", "")
    assert early.output() == late.output() == "wrapped\nran\n"


@pytest.mark.skipif(not release.is_in_history(), reason="needs the repository's history")
@pytest.mark.parametrize("layout, request_line, size", [("--divide 4", "", 4096),
                                                        ("--by-memory", "gpus_minimum_memory = 3000", 3000)])
def test_a_drop_in_of_the_first_release_keeps_working(make_machine, layout, request_line, size):
    pool = Pool(make_machine(nvidia=1))
    machine = pool.machine
    machine.run("mkdir", "-p", "/srv/old")
    shutil.copy(release.build() / "slotgpu", machine.path("/srv/old"))
    pool.follow(f"cd {BUILD}; cp libslotgpu.so slotgpu-wrapper htcondor.conf /srv/old")
    machine.write("/etc/site-wrapper", SITE_WRAPPER, 0o755)
    pool.configure("50-site", "USER_JOB_WRAPPER = /etc/site-wrapper")
    for name, options in ("90-slotgpu", layout), ("90-slotgpu-submit", "--submit"):
        text = machine.run("/srv/old/slotgpu", "condor", "config", *options.split()).out
        pool.configure(name, text.replace("/srv/old", BUILD))
    pool.start().wait_for_slots(1, 'SlotgpuHealthy && SlotgpuProblem == ""')
    job = pool.submit("ann", f"{machine.client} meminfo", "request_gpus = 1", request_line)
    assert job.output().startswith("wrapped\n") and f"total {size}" in job.output()
    doctor(pool, 0)
