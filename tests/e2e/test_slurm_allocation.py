"""A Slurm job's record is its allocation: with all the generated lines, and as far as can be with only a TaskProlog."""
import os
import pty
import re
import subprocess

import pytest
from assignments import slurm_cards
from history import eventually, read
from machine import SLOTGPU
from simnode import MIB, TIMEOUT, clean_environment, finish
from slurm import Cluster


@pytest.fixture(scope="module")
def whole(make_machine):
    return Cluster(make_machine(nvidia=2), "--shards", 4)


@pytest.fixture(scope="module")
def partial(make_machine):
    return Cluster(make_machine(nvidia=2), "--shards", 4, only_task_prolog=True)


class OnEitherSite:
    def test_a_shell_script_holds_its_card_for_slurms_run_time(self, cluster):
        ended, cancelled = (cluster.submit("--gres=gpu:1", script) for script in ("sleep 3", "echo up; sleep 60"))
        cluster.wait(ended)
        cluster.wait_for_output(cancelled, "up")
        cluster.machine.run("scancel", "--signal=KILL", "--full", cancelled)
        cluster.wait(cancelled)
        for job in ended, cancelled:
            record = cluster.record(job)
            assert abs(record["wall_seconds"] - cluster.run_time(job)) <= 2 and record["end"] and not record["degraded"]
        assert cluster.record(ended)["wall_seconds"] >= 3

    def test_a_job_does_not_take_the_shards_of_the_job_that_submitted_it(self, cluster):
        """Its first step does not either."""
        cluster.shell("""srun --gres=shard:1 sbatch -o child.out --gres=gpu:1 \\
                         --wrap 'cu-client meminfo; srun cu-client meminfo'""")
        cluster.wait()
        assert re.findall(r"total (\d+)", cluster.output("child")) == ["16384"] * 2
        assert [(gpu["share"], gpu["memory_limit_bytes"]) for gpu in cluster.records()[-1]["gpus"]] == [(1, None)]

    def test_an_allocation_with_steps_on_one_card_holds_both_for_the_whole_time(self, cluster):
        job, _ = cluster.salloc("--gres=gpu:2", "sleep 3; srun --gres=gpu:1 cu-client burn --seconds 0.2; sleep 3")
        cluster.machine.run(SLOTGPU, "collect")
        record, = (record for record in collected(cluster) if record["job"] == job)
        assert [(gpu["pci"], gpu["method"] == "unused") for gpu in record["gpus"]] == [
            *zip(slurm_cards(cluster.machine), (False, True))]
        assert record["wall_seconds"] >= 6 and abs(record["wall_seconds"] - cluster.run_time(job)) <= 1
        assert not record["degraded"]

    def test_a_first_step_without_gpus_changes_nothing(self, cluster):
        job, output = cluster.salloc("--gres=shard:1",
                                     "srun --gres=none true; srun cu-client alloc 3000 3000 3000; true")
        assert output.split() == ["ok", "2", "2"]
        assert [(gpu["share"], gpu["memory_limit_bytes"]) for gpu in cluster.record(job)["gpus"]] == [
            (0.25, 4096 * MIB)]

    def test_parallel_steps_have_a_quarter_each_and_the_job_has_the_card(self, cluster):
        cluster.machine.write("/tmp/step", """#!/bin/bash
            coproc cu-client alloc 3000 3000 --hold 60; read -u ${COPROC[0]} a; read -u ${COPROC[0]} b; echo $a $b
            touch up-$SLURM_JOB_ID-$SLURM_STEP_ID
            until [ $(ls up-$SLURM_JOB_ID-* | wc -l) = 4 ]; do sleep 0.1; done; kill $COPROC_PID""", 0o755)
        job, output = cluster.batch("-n4 --gres=shard:4", "srun -n1 --exact --gres=shard:1 /tmp/step & " * 4 + "wait")
        assert re.findall(r"^(?:ok|2) .*", output, re.M) == ["ok 2"] * 4
        gpu, = cluster.record(job)["gpus"]
        assert gpu["share"] == 1 and gpu["peak_memory_bytes"] >= 12000 * MIB
        assert {(record["job"], record["gpus"][0]["share"]) for record in cluster.records()
                if record["parent"] == job} == {(f"{job}.{step}", 0.25) for step in range(4)}

    def test_a_later_step_may_have_more_shards(self, cluster):
        job, output = cluster.salloc("--gres=shard:4", """srun --gres=shard:1 sh -c 'cu-client meminfo; sleep 1'
                                                          srun --gres=shard:4 cu-client meminfo""")
        assert re.findall(r"total (\d+)", output) == ["4096", "16384"]
        assert cluster.record(job)["gpus"][0]["share"] == 1 and cluster.record(f"{job}.0")["wall_seconds"] >= 1

    def test_a_step_stays_inside_the_job_that_started_it(self, cluster):
        job, output = cluster.batch("--gres=gpu:1", """
            slotgpu run --job inner --memory 1G -- srun cu-client alloc 600 600
            SLOTGPU_MEMORY=2G srun cu-client meminfo; srun cu-client meminfo""")
        assert answers(output) == ["ok", "2"] and re.findall(r"total (\d+)", output) == ["2048", "16384"]
        inner = [record for record in cluster.records() if record["parent"] == job]
        assert [record["gpus"][0]["memory_limit_bytes"] >> 20 for record in inner] == [1024, 2048]
        assert inner[0]["gpus"][0]["peak_memory_bytes"] >= 600 * MIB

    def test_named_steps_share_their_jobs_cap(self, cluster):
        job, output = cluster.batch("-n2 --gres=shard:1", """
            step() { srun -n1 --overlap slotgpu run --job "$@"; }
            step part1 cu-client alloc 3000 --hold 60 >first & until grep -qs ok first; do sleep 0.1; done
            step part2 cu-client alloc 3000; rm first""")
        assert answers(output) == ["2"]
        assert [record["job"] for record in cluster.records() if record["parent"] == job] == ["part1", "part2"]

    def test_a_jobs_variables_change_neither_the_sites_files_nor_the_bill(self, cluster):
        cluster.machine.write("/tmp/off.conf", "mode = off\n")
        cluster.machine.write("/tmp/broken.map", "nonsense\n")
        job, output = cluster.batch("--gres=shard:2", "cu-client meminfo; srun cu-client meminfo", env={
            "SLOTGPU_CONFIG": "/tmp/off.conf", "SLOTGPU_MAP": "/tmp/broken.map", "SLOTGPU_STATE_DIR": "/home/ann/state",
            "SLOTGPU_MEMORY": "1G", "SLOTGPU_JOB": "train"})
        assert re.findall(r"total (\d+)", output) == ["1024"] * 2
        assert cluster.record(job)["gpus"][0]["share"] == 0.5 and not cluster.machine.path("/home/ann/state").exists()
        assert [record["job"] for record in cluster.records() if record["parent"] == job] == ["train"]

    def test_a_full_state_directory_loses_no_record(self, cluster):
        cluster.shell("""install -d -m 1777 /var/spool/slotgpu
                         mount -t tmpfs -o size=4k none /run/slotgpu
                         head -c4096 /dev/zero >/run/slotgpu/f""", user=None)
        try:
            job, output = cluster.batch("--gres=shard:1", "cu-client alloc 3000 3000", env={"TMPDIR": "/home/ann"})
        finally:
            cluster.machine.run("umount", "--lazy", "/run/slotgpu")
        assert answers(output) == ["ok", "2"] and "this job is recorded in /var/spool/slotgpu" in output
        cluster.machine.run(SLOTGPU, "collect")
        assert [record["gpus"][0]["peak_memory_bytes"] for record in collected(cluster) if record["job"] == job] == [
            3040 * MIB]

    def test_a_pause_between_steps_is_not_the_jobs_end(self, cluster):
        script = "srun /bin/true </dev/null; echo $SLURM_JOB_ID; read go; srun /bin/true"
        allocation = cluster.machine.start("salloc", "--gpus=1", "/bin/sh", "-c", script, user="ann")
        job = allocation.stdout.readline().strip()
        cluster.machine.run(SLOTGPU, "collect", "--pause", "0")
        assert job not in (record["job"] for record in collected(cluster))
        finish(allocation)
        cluster.wait(job)
        cluster.machine.run(SLOTGPU, "collect")
        assert [record["job"] for record in collected(cluster)].count(job) == 1

    def test_a_login_that_is_adopted_into_a_job_has_its_cards(self, cluster):
        """pam_slurm_adopt sets only this variable."""
        other, job = (cluster.submit("--gres=gpu:1", "echo up; sleep 60", user) for user in ("bob", "ann"))
        cluster.wait_for_output(job, "up")
        for options in "", "--gpus 0":
            result = cluster.shell(f"slotgpu run {options} cu-client list", env={"SLURM_JOB_ID": job})
            assert result.listed == slurm_cards(cluster.machine)[1:]
        assert cluster.record(job)["gpus"][0]["pci"] == result.listed[0]
        cluster.machine.run("scancel", other, job)
        cluster.wait()


def answers(output):
    """To a client's allocations."""
    return re.findall(r"^(?:ok|2)$", output, re.M)


def collected(cluster):
    return read(cluster.machine.path("/var/lib/slotgpu/usage.jsonl"))


class TestWithOnlyATaskProlog(OnEitherSite):
    @pytest.fixture
    def cluster(self, partial):
        return partial

    def test_a_step_for_which_slurm_cannot_be_asked_has_its_cap_and_says_what_may_be_missing(self, cluster):
        cluster.machine.run("mount", "--bind", "/bin/false", "/usr/bin/scontrol")
        try:
            job, output = cluster.salloc("--gres=shard:4", """srun --gres=shard:1 cu-client meminfo
                                                              srun --gres=shard:2 cu-client meminfo""")
        finally:
            cluster.machine.run("umount", "/usr/bin/scontrol")
        assert re.findall(r"total (\d+)", output) == ["4096", "8192"]
        assert cluster.record(job)["degraded"] and "scontrol" in cluster.record(job)["first_message"]


class TestWithAllLines(OnEitherSite):
    @pytest.fixture
    def cluster(self, whole):
        return whole

    def test_an_idle_allocation_is_seen_by_all_and_holds_its_cards(self, cluster):
        allocation = cluster.machine.start("salloc", "--gres=gpu:2", "sh", "-c", "echo $SLURM_JOB_ID; read go; sleep 2",
                                           user="ann")
        job = allocation.stdout.readline().strip()
        page = eventually(lambda: cluster.shell("slotgpu top", user="bob").out, lambda text: "ann" in text)
        assert len(re.findall(rf"\b{job}\b.*ann|ann.*\b{job}\b", page)) == 2 and cluster.record(job)["end"] is None
        finish(allocation)
        cluster.wait(job)
        record = cluster.record(job)
        assert [(gpu["share"], gpu["method"]) for gpu in record["gpus"]] == [(1, "unused")] * 2
        assert record["wall_seconds"] >= 2 and abs(record["wall_seconds"] - cluster.run_time(job)) <= 1
        assert "ann" not in cluster.shell("slotgpu top", user="bob").out

    def test_a_job_that_is_slow_to_die_ends_when_slurm_says(self, cluster):
        job = cluster.submit("--gres=gpu:1", "trap 'sleep 4; exit' TERM; echo up; while :; do sleep 0.1; done")
        cluster.wait_for_output(job, "up")
        cluster.machine.run("scancel", job)
        cluster.wait(job)
        assert abs(cluster.record(job)["wall_seconds"] - cluster.run_time(job)) <= 1

    def test_an_interactive_shell_has_the_jobs_cards(self, cluster):
        machine, (ours, theirs) = cluster.machine, pty.openpty()
        command = ["setsid", "--ctty", *machine.prefix(user="ann"),
                   *"salloc --gres=shard:2 srun --interactive --pty bash".split()]
        shell = subprocess.Popen(list(map(str, command)), env=clean_environment(machine.env), stdin=theirs,
                                 stdout=theirs, stderr=theirs)
        os.write(ours, b"cu-client list >shell.out; srun --overlap --gres=shard:1 cu-client list >>shell.out; exit\n")
        assert shell.wait(TIMEOUT) == 0, os.read(ours, 4096)
        os.close(ours), os.close(theirs)
        card = slurm_cards(machine)[0]
        assert re.findall(r"^0 (.*)", cluster.output("shell"), re.M) == [f"{card} 8192", f"{card} 4096"]
        cluster.wait()
        assert [record["gpus"][0]["share"] for record in cluster.records()[-2:]] == [0.5, 0.25]

    def test_the_summary_comes_once_at_the_jobs_end(self, cluster):
        cluster.machine.policy("summary = on")
        try:
            job, output = cluster.batch("-n2 --gres=gpu:2", "srun cu-client alloc 100; echo last")
            step = cluster.shell("srun -n2 --gres=shard:1 true")
            no_gpu = cluster.shell("srun true")
        finally:
            cluster.machine.policy("")
        assert re.fullmatch(rf"ok\nok\nlast\nslotgpu: job {job} used 1 of 2 GPUs in .*\n", output)
        assert len(step.messages) == 1 and "used 0 of 1 GPU" in step.messages[0] and no_gpu.messages == []

    def test_a_job_whose_epilog_did_not_run_is_ended_by_collect(self, cluster):
        job = cluster.submit("--gres=gpu:1", "echo up; until [ -e go ]; do sleep 0.1; done; rm go")
        cluster.wait_for_output(job, "up")
        cluster.machine.run("mount", "--bind", "/bin/true", "/opt/build/slotgpu-prolog")
        try:
            cluster.shell("touch go")
            cluster.wait(job)
        finally:
            cluster.machine.run("umount", "/opt/build/slotgpu-prolog")
        assert cluster.record(job)["end"] is None
        cluster.shell("sleep 3; slotgpu collect", user=None)
        assert abs(cluster.record(job)["wall_seconds"] - cluster.run_time(job)) <= 1 and cluster.record(job)["end"]
