"""`set`, `pause` and `resume` change a running job, and the policy limits a user's jobs."""
import os
import time

import pytest
from contest import Player, measure, start_all
from history import WAITER, ask, eventually, started
from lending import OUT_OF_MEMORY, busy_seconds, gpu_of, other_users, start_holder
from marks import QUICK_HIP, as_root, on, timed
from simnode import GIB, MIB, TOOL, finish


def waiting_job(node, name, options="", **where):
    return started(node.start_job(f"0 --job {name} {options}", *WAITER, **where))


@pytest.mark.parametrize("stack, client, burn", [
    ("cudart", "cuda-client", ""), ("cudart", "cuda-client", "--graph"), ("driver", "cl-client", ""),
    *((hip, "hip-client", "") for hip in QUICK_HIP), ("hip5", "hsa-client", "")], indirect=["stack"])
def test_a_paused_job_does_no_work_until_it_is_resumed(node, client, burn):
    (name,), _ = start_all(node, [Player(client, burn=f"--kernel-us 1000 --sync-every 300 {burn}")], settle=0.1)
    node.tool("pause", name, "--wait")
    before = busy_seconds(node, name)
    time.sleep(1)
    record = node.record(name)
    assert busy_seconds(node, name) == before and record["paused"] and record["changes"] == 1
    assert min(record["gpus"][0]["paused_seconds"], record["gpus"][0]["idle_seconds"]) >= 1
    node.tool("resume", name)
    paused = gpu_of(node, name)["paused_seconds"]
    eventually(lambda: busy_seconds(node, name) > before + 0.4)
    gpu = gpu_of(node, name)
    assert gpu["paused_seconds"] == paused and gpu["idle_seconds"] < 1 and not node.record(name)["paused"]
    assert gpu["gpu_seconds"] == pytest.approx(busy_seconds(node, name), abs=0.5)


def test_a_pause_holds_processes_that_start_later_and_jobs_inside(nvidia):
    script = f"echo; read go; {TOOL} run --memory 1G -- cu-client burn --seconds 0.1"
    job = started(nvidia.start_job("0 --job outer", "sh", "-c", script, env={"RIG_JOB": "outer"}))
    nvidia.tool("pause", "outer")
    print(file=job.stdin, flush=True)
    eventually(lambda: nvidia.truth("outer")["mem_mib"])
    time.sleep(0.5)
    assert nvidia.truth("outer")["kernels"] == 0 and job.poll() is None
    nvidia.tool("resume", "outer")
    assert finish(job).figures["kernels"] > 0


@timed
@on("cudart")
def test_a_limit_is_set_changed_and_lifted(node, stack):
    names, _ = start_all(node, [Player(stack.client)], settle=1)
    for limit in (20, 50, 100, 20):
        node.tool("set", *names, "--limit", f"{limit}%")
        time.sleep(0.3)
        assert measure(node, names, 1)[0]["true"] == pytest.approx(limit, abs=20 if limit == 100 else 7)
        assert gpu_of(node, *names)["limit"] == (None if limit == 100 else limit / 100)


@as_root
@timed
@on("driver")
def test_a_weight_is_set_for_all_of_a_jobs_processes_together(node, stack):
    burn = "cu-client burn --seconds 600 --sync-every 20"
    node.start_job("0 --job pair", "sh", "-c", f"SLOTGPU_JOB=inner {burn} & {burn}", env={"RIG_JOB": "pair"})
    other, _ = start_all(node, [Player(stack.client)])
    node.tool("set", *other, "--weight", 3)
    node.tool("set", "pair", "--weight", 1)
    time.sleep(1)
    of_pair, of_other = measure(node, ["pair", *other], 2)
    assert of_other["true"] / of_pair["true"] == pytest.approx(3, rel=0.25) and gpu_of(node, *other)["weight"] == 3


def test_a_lower_cap_refuses_new_memory_and_takes_none_away(nvidia):
    job = start_holder(nvidia, "job", mib=1000)
    assert "keeps that" in nvidia.tool("set", "job", "--memory", "500M").err
    time.sleep(0.05)
    assert ask(job, "hold(2)") == OUT_OF_MEMORY and ask(job, "free_mib()") == 0 and ask(job, "check()")
    assert ask(job, "free()") == 0 and ask(job, "[hold(400), hold(100)]") == [0, OUT_OF_MEMORY]
    gpu = gpu_of(nvidia, "job")
    assert (gpu["memory_limit_bytes"], gpu["share"]) == (500 * MIB, 1)


@as_root
def test_root_raises_a_cap_also_for_the_jobs_inside_that_have_none_of_their_own(nvidia):
    job = started(nvidia.start_job("0 --job job --memory 1G", "sh", "-c", """echo; read go
        cu-client alloc 3000 2000; SLOTGPU_JOB=inner cu-client alloc 3000
        SLOTGPU_MEMORY=500M cu-client alloc 600; true"""))
    nvidia.tool("set", "job", "--memory", "25%")
    print(file=job.stdin, flush=True)
    assert finish(job).lines == ["ok", "2", "ok", "2"] and gpu_of(nvidia, "job")["memory_limit_bytes"] == 4 * GIB


@as_root
def test_a_user_can_only_narrow_their_own_job(nvidia):
    ann, bob = other_users(nvidia, 2)
    waiting_job(nvidia, "job", "--memory 4G --weight 5 --limit 50% --class backfill", user=ann)
    for option, value, word in [("--memory", "5G", "cap"), ("--memory", "50%", "cap"), ("--weight", 6, "weight"),
                                ("--limit", "100%", "limit"), ("--class", "owner", "class")]:
        assert f"raise the {word}" in nvidia.tool("set", "job", option, value, user=ann, status=1).err
    for command in (["set", "job", "--weight", 1], ["pause", "job"], ["park", "job"], ["resume", "job"]):
        assert "belongs to" in nvidia.tool(*command, user=bob, status=1).err
    assert nvidia.record("job")["changes"] == 0
    nvidia.tool("set", "job", "--memory", "2G", "--weight", 2, "--limit", "10%", user=ann)
    gpu = gpu_of(nvidia, "job")
    assert (gpu["memory_limit_bytes"], gpu["weight"], gpu["limit"]) == (2 * GIB, 2, 0.1)

    nvidia.tool("pause", "job", user=ann)
    nvidia.tool("resume", "job", user=ann)
    nvidia.tool("pause", "job")
    assert "only root" in nvidia.tool("resume", "job", user=ann, status=1).err
    assert "(paused" in nvidia.tool("top", "--interval", "0.1", user=bob).out
    nvidia.tool("set", "job", "--class", "owner")
    assert gpu_of(nvidia, "job")["class"] == "owner"


def test_a_job_is_named_as_its_scheduler_names_it(nvidia):
    for name in ("one.test#812.0#1798557971", "one.test#812.01#1798557971", "two.test#8.0#1", "three.test#8.0#2"):
        waiting_job(nvidia, name)
    nvidia.tool("pause", "812.0")
    error = nvidia.tool("pause", "8.0", status=1).err
    assert "two.test#8.0#1" in error and "three.test#8.0#2" in error
    run = nvidia.record("two.test#8.0#1")["run"]
    assert run in error
    nvidia.tool("pause", run)
    paused = {record["job"] for record in nvidia.records() if record["paused"]}
    assert paused == {"one.test#812.0#1798557971", "two.test#8.0#1"}


@pytest.mark.parametrize("command, status, cause", [
    ("set job", 2, "needs --weight"), ("set --weight 2", 2, "takes one job"), ("pause job other", 2, "takes one job"),
    ("set job --weight 0", 2, "not a weight"), ("set job --limit 130%", 2, "out of range"),
    ("set job --weight 1 --memory lots", 2, "not a size"), ("set job --class spare", 2, "backfill"),
    ("pause nobody", 1, "no job nobody"), ("resume ended", 1, "has ended"), ("pause watched", 1, "only observed")])
def test_a_mistake_names_its_cause_and_changes_nothing(nvidia, command, status, cause):
    waiting_job(nvidia, "job")
    nvidia.job("0 --job ended", "true")
    nvidia.policy("mode = observe")
    waiting_job(nvidia, "watched")
    assert cause in nvidia.tool(*command.split(), status=status).err
    assert [record["changes"] for record in nvidia.records()] == [0] * 3


@pytest.mark.parametrize("env", [{"SLOTGPU_GPUS": 0, "SLOTGPU_JOB": 7},
                                 {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": 0, "SLURM_TASK_PID": 1}], ids=["alone", "Slurm"])
def test_the_policy_limits_a_users_jobs(nvidia, env):
    nvidia.policy(f"[user {os.geteuid()}]\nmemory = 2G\nlimit = 40%\nweight = 3\n[user somebody]\nmemory = 1G")
    script = "cu-client alloc 1500 1000; SLOTGPU_MEMORY=8G cu-client alloc 3000; true"
    result = nvidia.tool("run", "--", "sh", "-c", script, env=env)
    gpu = gpu_of(nvidia, "7")
    assert result.lines == ["ok", "2", "2"]
    assert (gpu["memory_limit_bytes"], gpu["limit"], gpu["weight"]) == (2 * GIB, 0.4, None)
    assert gpu["share"] == (1 if "SLURM_JOB_ID" in env else 0.125)
    nvidia.job("0 --job heavy --weight 100", "true")
    assert gpu_of(nvidia, "heavy")["weight"] == 3


@pytest.mark.parametrize("text, cause", [("park_after = 10", "not a duration"), ("park_after = soon", "not a duration"),
                                         ("memory = 2G", "memory"), ("[partition a]\nmode = off", "mode"),
                                         ("[qos a]\nlimit = 200%", "out of range")])
def test_a_mistake_in_the_policy_names_its_line(nvidia, text, cause):
    nvidia.policy(text)
    error = nvidia.job("0", "true", status=125).err
    assert f"slotgpu.conf:{len(text.splitlines())}:" in error and cause in error
