"""A job's own settings make a job inside the scheduler's, and a job lasts while any of its processes does."""
import re

import pytest
from assignments import htcondor, slurm
from history import ALLOCATOR, WAITER, ask, eventually, keep_history, read, started
from marks import as_root
from simnode import MIB, PROGRAMS, SHIM, TOOL, finish, python


def in_slot(node, scheduler, *cards, job=7):
    if scheduler == "Slurm":
        return {**slurm(node, *cards), "SLURM_JOB_ID": job}
    (node.etc / f"{job}.ad").write_text(f'GlobalJobId = "{job}"\nOwner = "ann"\n')
    return {**htcondor(node, *cards), "_CONDOR_JOB_AD": node.etc / f"{job}.ad"}


each_scheduler = pytest.mark.parametrize("scheduler", ["Slurm", "HTCondor"])


@each_scheduler
@pytest.mark.parametrize("setting, inner_shares", [
    ("SLOTGPU_MEMORY=25%", [0.25] * 2), ("SLOTGPU_LIMIT=10%", [0.1] * 2), ("SLOTGPU_GPUS=1", [1]),
    ("SLOTGPU_GPUS=none", [])])
def test_a_job_is_billed_for_what_it_was_given(nvidia, scheduler, setting, inner_shares):
    nvidia.run("true", bare=True, env={**in_slot(nvidia, scheduler, 0, 2), **dict([setting.split("=")])})
    job, inner = sorted(nvidia.records(), key=lambda record: bool(record["parent"]))
    assert (job["job"], [gpu["share"] for gpu in job["gpus"]]) == ("7", [1, 1])
    assert (inner["parent"], [gpu["share"] for gpu in inner["gpus"]]) == ("7", inner_shares)


@each_scheduler
def test_two_jobs_that_take_the_same_name_stay_two(nvidia, scheduler):
    jobs = [started(nvidia.start(*ALLOCATOR, bare=True, env={
        **in_slot(nvidia, scheduler, 0, job=job), "SLOTGPU_JOB": "train", "SLOTGPU_MEMORY": "4G"})) for job in (7, 8)]
    assert [ask(job, 3000) for job in jobs] == [0, 0]
    assert {(record["job"], record["parent"]) for record in nvidia.records()} == {
        ("7", None), ("8", None), ("train", "7"), ("train", "8")}


def test_steps_with_no_prolog_have_their_own_caps(nvidia):
    def total(step, **variables):
        return nvidia.run("cu-client", "meminfo", bare=True, status=None, env={
            "SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLOTGPU_GRES": "/dev/nvidia0*4", **variables})

    assert total(0).status == 1
    assert [total(step, SLURM_STEP_GPUS=0, SLURM_SHARDS_ON_NODE=shards).figures["total"]
            for step, shards in ((1, 1), (2, 3))] == [4096, 12288]
    assert [gpu["share"] for gpu in nvidia.record("7")["gpus"]] == [0.75]


@as_root
def test_a_login_in_a_jobs_cgroup_has_the_cards_that_it_may_open(nvidia):
    for gpu in nvidia.gpus[:3]:
        (nvidia.directory / f"fs/dev/nvidia{gpu['minor']}").chmod(0o600)
    nvidia.state.mkdir()
    nvidia.state.chmod(0o1777)
    result = nvidia.tool("run", "--gpus", "0", "cu-client", "list", env={"SLURM_JOB_ID": 7}, user=1234)
    assert result.listed == nvidia.pci(3)


def test_options_hold_for_a_run_that_joins_a_job(nvidia):
    first = started(nvidia.start_job("0 --job shared --memory 4G", *ALLOCATOR))
    assert ask(first, 2000) == 0
    assert nvidia.job("0 --job shared --memory 1G --limit 30%", "cu-client", "alloc", "600", "600", status=1).lines == [
        "ok", "2"]
    assert nvidia.job("0 --job shared", "cu-client", "alloc", "2500", status=1).lines == ["2"]
    assert [(record["parent"], record["gpus"][0]["memory_limit_bytes"] // MIB) for record in nvidia.records()] == [
        (None, 4096), ("shared", 1024)]


def test_a_limit_holds_for_a_run_that_joins_a_job(nvidia):
    started(nvidia.start_job("0 --job shared", *WAITER))
    nvidia.job("0 --job shared --limit 10%", "cu-client", "burn", "--kernel-us", "20000", "--seconds", "1")
    assert nvidia.records()[-1]["gpus"][0]["held_back_seconds"] > 0.3


def test_a_name_that_is_too_long_is_refused(nvidia):
    result = nvidia.job(f"0 --job {'x' * 300}", "true", status=125)
    assert "at most 255 bytes, and this one has 300" in result.messages[0] and nvidia.records() == []
    nvidia.job(f"0 --job {'x' * 255}", "true")
    assert len(nvidia.record()["job"]) == 255


# Each leaves a worker that waits for the file `go`, and then asks for more than its cap.
WORK = "until [ -e go ]; do sleep 0.05; done; cu-client alloc 600 600 >out; touch done"
STARTERS = {
    "run": [TOOL, "run", "--", "sh", "-c", f"sh -c '{WORK}' &"],
    "a bare fork": ["sh", "-c", f'LD_PRELOAD={SHIM}:$LD_PRELOAD exec "$@"', "-", *python(f"""
        import os, time
        while not os.path.exists("go") and (os.getpid() != os.getpgid(0) or not os.fork()):
            time.sleep(0.05)
        if os.path.exists("go"):
            os.system("{WORK}")""")],
}


@pytest.mark.parametrize("starter", STARTERS)
def test_a_job_lasts_while_a_worker_does(nvidia, starter):
    history = keep_history(nvidia)
    nvidia.run("sh", "-c", f"""
        SLOTGPU_GPUS=0 SLOTGPU_MEMORY=1G SLOTGPU_JOB=a setsid -w "$@" >/dev/null 2>&1
        sleep 1; {TOOL} collect; {TOOL} run --gpus 1 --job b true; {TOOL} collect
        touch go; until [ -e done ]; do sleep 0.05; done""", "-", *STARTERS[starter])
    assert (nvidia.directory / "out").read_text().split() == ["ok", "2"]
    assert [record["job"] for record in read(history)] == ["b"]
    record = eventually(lambda: nvidia.record("a"), lambda record: record["end"])
    assert record["wall_seconds"] > 1 and record["gpus"][0]["peak_memory_bytes"] == 640 * MIB


def test_a_saved_environment_does_not_join_the_next_job_of_its_name(nvidia):
    marker = nvidia.job("0 --job a --memory 1G", "printenv", "SLOTGPU_MARKER").lines[0]
    nvidia.tool("collect")
    started(nvidia.start_job("0 --job a", *WAITER))
    result = nvidia.run("cu-client", "alloc", "600", "600", bare=True, env={"SLOTGPU_MARKER": marker}, status=1)
    assert result.lines == ["ok", "2"] and "is a later job's" in result.err
    assert nvidia.records()[-1]["gpus"][0]["peak_memory_bytes"] == 0


def test_a_marker_from_before_a_reboot_is_no_outer_job(nvidia):
    marker = re.sub(r"\+boot=\w", "+boot=x", nvidia.job("0", "printenv", "SLOTGPU_MARKER").lines[0])
    assert nvidia.job("3", "cu-client", "list", env={"SLOTGPU_MARKER": marker}).listed == nvidia.pci(3)


@pytest.mark.parametrize("jump", [86400, -86400])
def test_setting_the_clock_changes_no_duration(nvidia, jump):
    nvidia.env.update(CLOCK_FILE=nvidia.directory / "clock", LD_PRELOAD=PROGRAMS / "lib/libsetclock.so")
    job = started(nvidia.start_job("0", "sh", "-c", "echo; read go; sleep 1; cu-client alloc 100"))
    (nvidia.directory / "clock").write_text(str(jump))
    assert 0 < nvidia.record()["wall_seconds"] < 60
    finish(job)
    assert 1 <= nvidia.record()["wall_seconds"] < 60


@pytest.mark.parametrize("most", range(5, 9))
def test_the_watcher_keeps_no_pipe_open_however_few_descriptors_there_are(nvidia, most):
    result = nvidia.run(*python(f"""
        import resource, select, subprocess
        job = subprocess.Popen(["{TOOL}", "run", "--gpus", "0", "--", "perl", "-e", "close STDOUT; close STDERR; <>"],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, ({most}, {most})))
        print(bool(select.select([job.stdout], [], [], 20)[0]) and job.stdout.read(), job.poll())"""))
    assert result.out == "b'' None\n"


@pytest.mark.parametrize("fault", ["full", "missing"])
def test_a_job_is_told_when_the_nodes_state_directory_fails(make_machine, fault):
    machine = make_machine(nvidia=1)
    make = "mount -t tmpfs -o size=4k none /run/slotgpu; head -c4096 /dev/zero >/run/slotgpu/f"
    machine.run("sh", "-ec", make if fault == "full" else "rm -r /run/slotgpu; chmod 755 /run")
    result = machine.run("cu-client", "alloc", "100", bare=True, user="ann", env={
        "SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": 0, "SLOTGPU_GRES": ""})
    told, = result.messages
    assert ("No space" if fault == "full" else "cannot make /run/slotgpu") in told and "in /tmp/slotgpu-2001" in told
