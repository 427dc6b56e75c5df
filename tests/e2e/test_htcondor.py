"""Jobs in a real HTCondor pool that has the generated configuration."""
import re

import pytest
from containers import IMAGE, SIMULATOR, needs_image
from machine import BUILD, wait_for
from pool import IDLE, Pool, manual_commands, needs_sharing
from simnode import listed

BINDS = " ".join(map(str, SIMULATOR[1::2]))
SITE_WRAPPER = '#!/bin/sh\nexport SITE_WRAPPER_SAW="$LD_PRELOAD"\nexec "$@"\n'


@pytest.fixture(scope="module")
def whole(make_machine):
    """Four NVIDIA cards in one partitionable slot, at a site that has a wrapper of its own."""
    pool = Pool(make_machine(nvidia=4))
    pool.machine.write("/etc/site-wrapper", SITE_WRAPPER, 0o755)
    pool.configure("50-site", f"""
        use feature : GPUs
        USER_JOB_WRAPPER = /etc/site-wrapper
        SINGULARITY_BIND_EXPR = "{BINDS}"
        """)
    pool.set_up_slotgpu()
    pool.set_up_slotgpu()  # the second finds the first in force
    return pool.start()


@pytest.fixture(scope="module")
def shared(make_machine):
    """One AMD card in four shares."""
    pool = Pool(make_machine(amd=1))
    pool.configure("50-site", f'SINGULARITY_BIND_EXPR = "{BINDS}"')
    pool.set_up_slotgpu("--divide", 4)
    return pool.start()


def burn(pool, seconds, duty=100):
    return f"{pool.machine.client} burn --kernel-us 20000 --duty {duty} --seconds {seconds}"


def recorded_seconds(pool, ad, attempt=1):
    record, = [record for record in pool.machine.records()
               if (record["job"], record["attempt"]) == (ad["GlobalJobId"], attempt)]
    return sum(gpu["gpu_seconds"] for gpu in record["gpus"])


def test_a_job_sees_the_cards_that_it_asked_for_whatever_its_environment_says(whole):
    script = f'CUDA_VISIBLE_DEVICES=0,1,2,3 {whole.machine.client} list; echo "site $SITE_WRAPPER_SAW"'
    two = whole.submit("ann", script, "request_gpus = 2", "environment = LD_PRELOAD=libm.so.6",
                       'requirements = CUDADeviceName == "Simulated H100"',
                       'require_gpus = Capability >= 9.0 && Vendor == "NVIDIA"')
    none = whole.submit("bob", script)
    assert listed(two.output()) == whole.cards(two.history()) and len(listed(two.output())) == 2
    assert f"site {BUILD}/libslotgpu.so:libm.so.6" in two.output()
    assert listed(none.output()) == [] and "ChirpGPUsSeconds" not in none.history()


def test_a_one_second_job_has_its_use_in_the_history_and_the_user_log(whole):
    job = whole.submit("ann", f"{burn(whole, 1)}; {whole.machine.client} alloc 3000; exit 7",
                       "request_gpus = 1")
    ad = job.history()
    assert ad["ExitCode"] == 7
    assert ad["ChirpGPUsSeconds"] == ad["ChirpGPUsTotalSeconds"] == recorded_seconds(whole, ad) > 0
    assert 0 < ad["GPUsAverageUsage"] == ad["ChirpGPUsAverageUsage"] <= 1
    assert 3000 <= ad["GPUsMemoryUsage"] == ad["ChirpGPUsMemoryUsage"] < 3500
    rows = dict(re.findall(r"^\s+(gpus\w*)[ (mb)]*: +([\d.]+)", job.file("log").lower(), re.M))
    assert {name: float(value) for name, value in rows.items()} == pytest.approx(
        {"gpus": ad["GPUsAverageUsage"], "gpusmemory": ad["GPUsMemoryUsage"], "gpusseconds": ad["ChirpGPUsSeconds"]},
        abs=0.011)

    whole.machine.write("/tmp/gpus.cpf", (whole.source / "gpus.cpf").read_text())
    heading, row = whole.machine.run("condor_history", "-print-format", "/tmp/gpus.cpf", job.id).lines
    shown = dict(zip(heading.split(), row.split()))
    assert max(len(heading), len(row)) <= 80 and shown["HOST"] == "node"
    assert (shown["ID"], shown["OWNER"], shown["PEAK_MIB"]) == (job.id, "ann", str(ad["GPUsMemoryUsage"]))
    assert float(shown["GPU_S"]) == pytest.approx(ad["ChirpGPUsSeconds"], abs=0.051)


def test_an_evicted_job_has_its_last_run_and_its_total_even_when_it_is_removed(whole):
    whole.machine.write("/run/runs", "", 0o666)
    job = whole.submit("ann", f"{burn(whole, 0.5)}; printf x >>/run/runs; exec sleep 600", "request_gpus = 1")
    for runs, command in (("x", "condor_vacate_job"), ("xx", "condor_rm")):
        wait_for(f"the run {runs}", lambda: whole.machine.path("/run/runs").read_text() == runs, whole.logs)
        whole.machine.run(command, job.id, user="ann")
    ad = job.history()
    first, second = recorded_seconds(whole, ad, 1), recorded_seconds(whole, ad, 2)
    assert first > 0 and ad["ChirpGPUsSeconds"] == second > 0
    assert ad["ChirpGPUsTotalSeconds"] == pytest.approx(first + second, abs=0.002)


def test_a_login_to_a_job_is_in_the_job(whole):
    job = whole.submit("bob", "echo up; exec sleep 600", "request_gpus = 1")
    job.wait_for("up")
    result = whole.machine.run("condor_ssh_to_job", "-auto-retry", job.id,
                               f"CUDA_VISIBLE_DEVICES=0,1,2,3 {burn(whole, 0.3)} && "
                               f"CUDA_VISIBLE_DEVICES=0,1,2,3 {whole.machine.client} list", user="bob")
    whole.machine.run("condor_rm", job.id, user="bob")
    assert result.listed == whole.cards(job.history())
    assert recorded_seconds(whole, job.history()) > 0


@needs_image
def test_a_container_job_keeps_its_view_and_its_accounting(whole):
    script = "cu-client list; cu-client burn --seconds 0.3; unset CUDA_VISIBLE_DEVICES; cu-client list"
    job = whole.submit("ann", script, "request_gpus = 1", f"container_image = {IMAGE}/", "transfer_container = false")
    assert listed(job.output()) == 2 * whole.cards(job.history())
    assert job.history()["ChirpGPUsSeconds"] > 0


@needs_image
def test_a_login_to_a_container_job_is_in_the_container(whole):
    job = whole.submit("bob", "echo up; exec sleep 600", "request_gpus = 1", f"container_image = {IMAGE}/",
                       "transfer_container = false")
    job.wait_for("up")
    result = whole.machine.run("condor_ssh_to_job", "-auto-retry", job.id,
                               "CUDA_VISIBLE_DEVICES=0,1,2,3 cu-client list; ls /bin/busybox", user="bob")
    whole.machine.run("condor_rm", job.id, user="bob")
    assert result.listed == whole.cards(job.history()) and "/bin/busybox" in result.lines


def test_a_broken_node_sends_a_job_back_with_the_reason_and_still_runs_cpu_jobs(whole):
    whole.machine.map("[slot")
    try:
        job = whole.submit("bob", "echo ran", "request_gpus = 1")
        assert "slotgpu: /etc/slotgpu/slots.map:1:" in job.wait_for("slots.map", "log")
        assert "Job terminated" not in job.file("log")
        assert whole.submit("ann", "echo fine").output() == "fine\n"
        whole.run_cron()
        assert "slots.map:1" in whole.wait_for_slots(1, "SlotgpuHealthy == false")[0]["SlotgpuProblem"]
    finally:
        whole.machine.map("")
        whole.run_cron()
    assert job.output() == "ran\n"


def test_a_lost_card_leaves_the_other_three_of_its_slot_working(whole):
    """This is the last test of that pool, as the card stays lost."""
    whole.clear()
    whole.machine.lose_nvidia_card(0)
    whole.run_cron()
    slot, = whole.wait_for_slots(1, 'GPUs == 3 && OfflineGPUs =!= undefined && SlotgpuLostGPUs != ""')
    assert slot["SlotgpuLostGPUs"] == slot["OfflineGPUs"] == whole.machine.uuid(0)[:12]
    assert "is lost" in whole.follow(manual_commands("A bad node")[0]).out
    job = whole.submit("ann", f"{whole.machine.client} list", "request_gpus = 3")
    assert sorted(listed(job.output())) == whole.machine.pci(1, 2, 3) and job.history()["NumShadowStarts"] == 1


@needs_sharing
@needs_image
def test_an_enforced_amd_container_gets_its_card_without_the_rocm_flag(shared):
    shared.wait_for_slots(1, 'SlotgpuMode == "enforce"')
    job = shared.submit("ann", "ls /dev/kfd /dev/dri", "request_gpus = 1", "require_gpus = Rocm >= 6",
                        f"container_image = {IMAGE}/", "transfer_container = false")
    assert "/dev/kfd" in job.output() and "renderD" in job.output()
    started, = re.findall("Using wrapper .* exec .*apptainer.*",
                          shared.machine.path("/var/log/condor/StarterLog.slot1_1").read_text())
    assert "--rocm" not in started


@needs_sharing
def test_two_users_share_a_card_each_within_its_memory_and_with_its_own_seconds(shared):
    def submit(user, duty, *lines):
        return shared.submit(user, f"""
            touch /run/lock/{user}-is-up
            until [ -e /run/lock/ann-is-up -a -e /run/lock/bob-is-up ]; do sleep 0.1; done
            {shared.machine.client} alloc 3000 3000 3000
            {burn(shared, 4, duty)}""", *lines)

    jobs = {"ann": submit("ann", 15, "request_gpus = 1"), "bob": submit("bob", 60, "request_gpus = 2")}
    assert jobs["ann"].output().split()[:3] == ["ok", "2", "2"]
    assert jobs["bob"].output().split()[:3] == ["ok", "ok", "2"]
    for user, job in jobs.items():
        assert job.history()["ChirpGPUsSeconds"] == recorded_seconds(shared, job.history())
    # How near each is to the truth depends on the host, and is for `make bench` to say.
    assert 0 < jobs["ann"].history()["ChirpGPUsSeconds"] < jobs["bob"].history()["ChirpGPUsSeconds"]
    assert jobs["ann"].history()["ChirpGPUsMemoryUsage"] <= 4096 < jobs["bob"].history()["ChirpGPUsMemoryUsage"]


@needs_sharing
def test_jobs_get_the_memory_that_they_ask_for_and_never_overfill_a_card(make_machine):
    pool = Pool(make_machine(nvidia=2))
    pool.set_up_slotgpu("--by-memory")
    pool.start(2)
    script = f"{pool.machine.client} meminfo; exec sleep 600"
    big = [pool.submit("ann", script, "request_gpus = 1", "gpus_minimum_memory = 12000") for _ in range(3)]
    wait_for("two big jobs", lambda: sum("total 12000" in job.file("out") for job in big) == 2, pool.logs)
    pool.submit("bob", script, "request_gpus = 1", "request_GPUMem = 4000").wait_for("total 4000")
    assert len({job.ad().get("AssignedGPUs") for job in big}) == 3
    assert [job.ad()["JobStatus"] for job in big].count(IDLE) == 1

    pool.machine.run("condor_rm", "ann")
    pool.submit("ann", script, "request_gpus = 1").wait_for("total 16384")


def test_numa_slots_keep_gpu_jobs_beside_their_cards(make_machine):
    pool = Pool(make_machine(amd=4))
    pool.machine.policy("local_cpus = on")
    pool.set_up_slotgpu("--numa", "--memory-per-gpu", "1.5G")
    pool.start(4)
    assert [(slot["Cpus"], slot["Memory"]) for slot in pool.slots()] == 2 * [(2, 3072), (2, 1024)]
    assert [sorted(pool.cards(slot)) if slot["GPUs"] else [] for slot in pool.slots()] == [
        pool.machine.pci(0, 1), [], pool.machine.pci(2, 3), []]
    gpu = pool.submit("ann", "grep Cpus_allowed_list /proc/self/status", "request_gpus = 2",
                      "require_gpus = NumaNode == 1")
    cpu = pool.submit("bob", "true")
    local = pool.machine.run("cat", "/sys/devices/system/node/node1/cpulist").out
    assert gpu.output().split()[1] == local.strip()
    assert re.match("slot[24]_", cpu.history()["LastRemoteHost"])


def test_a_lost_card_closes_only_its_own_static_slot(make_machine):
    pool = Pool(make_machine(nvidia=2))
    pool.set_up_slotgpu("--static")
    pool.machine.lose_nvidia_card(0)
    pool.start(2)
    lost = pool.wait_for_slots(2, 'SlotgpuLostGPUs != ""')
    assert [slot["SlotgpuLostGPUs"] for slot in lost] == 2 * [pool.machine.uuid(0)[:12]]
    jobs = [pool.submit(user, f"{pool.machine.client} list", "request_gpus = 1") for user in ("ann", "bob")]
    assert [listed(job.output()) for job in jobs] == 2 * [pool.machine.pci(1)]
    assert [job.history()["NumShadowStarts"] for job in jobs] == [1, 1]

    # The manual's way to give a card to jobs that ask for none.
    plain = pool.submit("ann", f"{pool.machine.client} list")
    pool.wait_for_cycles()
    assert plain.ad()["JobStatus"] == IDLE
    pool.follow(manual_commands("Other layouts")[0])
    assert listed(plain.output()) == pool.machine.pci(1) and plain.history()["NumShadowStarts"] == 1


@needs_sharing
def test_the_maps_weights_hold_on_a_repeated_card(make_machine):
    pool = Pool(make_machine(nvidia=1))
    pool.machine.map("[slot slot1]\nweight = 1000\n[slot slot2]\nweight = 1")
    pool.set_up_slotgpu("--static", "--repeat", 2).start(2)
    jobs = [pool.submit(user, f"""
        touch /run/lock/{user}-is-up
        until [ -e /run/lock/ann-is-up -a -e /run/lock/bob-is-up ]; do sleep 0.1; done
        RIG_JOB=$_CONDOR_SLOT timeout 3 {burn(pool, 600)} --wait blocking-event""", "request_gpus = 1")
            for user in ("ann", "bob")]
    assert sorted(job.history()["LastRemoteHost"] for job in jobs) == ["slot1@node.test", "slot2@node.test"]
    assert pool.machine.truth("slot1")["busy_s"] > 3 * pool.machine.truth("slot2")["busy_s"]


def test_a_node_with_both_vendors_has_a_slot_for_each(make_machine):
    pool = Pool(make_machine(amd=2, nvidia=1))
    pool.set_up_slotgpu()
    vendors = {gpu["pci"]: gpu["vendor"] for gpu in pool.machine.gpus}
    assert [([vendors[pci] for pci in pool.cards(slot)], slot["Cpus"]) for slot in pool.start(2).slots()] == [
        (["nvidia"], 2), (["amd", "amd"], 5)]
