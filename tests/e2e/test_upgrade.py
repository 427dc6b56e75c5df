"""What the first release wrote still opens, and a job that it started survives the upgrade."""
import json
import shutil

import made_up
import pytest
import release
from contest import Player, measure, start_all
from history import ALLOCATOR, ask, eventually, keep_history, read, started
from history import gpu as first_gpu, record as first_record
from marks import each_value_once, on_each_vendor, timed
from simnode import MIB, SHIM, TOOL, finish

pytestmark = pytest.mark.skipif(not release.is_in_history(), reason="needs the repository's history")

ADDED = set(made_up.job(1)) - set(first_record(1))
ADDED_TO_A_GPU = {*made_up.profiled(), "cap_refusals", "full_card_refusals", "wanted_memory_bytes",
                  "first_refusal_seconds", "last_refusal_seconds"} - set(first_gpu())


def as_first_released(record):
    def without(fields, added):
        return {key: value for key, value in fields.items() if key not in added}

    return {**without(record, ADDED), "gpus": [without(gpu, ADDED_TO_A_GPU) for gpu in record["gpus"]]}


@pytest.fixture(scope="module")
def old():
    return release.build()


def run(node, tool, name):
    """A job with every kind of figure in its record."""
    node.run(tool, "run", "--gpus", "3,1", "--memory", "4G", "--job", name, "--", "sh", "-c",
             "cu-client burn --seconds 0.2; cu-client set 5; cu-client alloc --device 1 3000 2000; true")


def records(node, tool):
    result = node.run(tool, "usage", "--json")
    assert result.err == ""
    return [json.loads(line) for line in result.lines]


@timed
def test_an_uncollected_ledger_gives_the_same_record(nvidia, old):
    history = keep_history(nvidia)
    run(nvidia, old / "slotgpu", "before")
    record, = records(nvidia, old / "slotgpu")
    assert record["guarded_calls"] == record["refused_allocations"] == 1 and record["first_message"]
    assert record["gpus"][0]["gpu_seconds"] > 0 and record["gpus"][1]["peak_memory_bytes"] == 3040 * MIB
    now = nvidia.record()
    assert as_first_released(now) == record and now["gpus"][0].get("idle_seconds") is None
    nvidia.tool("collect")
    assert as_first_released(nvidia.record()) == record and len(read(history)) == 1
    assert not list(nvidia.state.glob("*.ledger"))


def test_a_history_is_read_and_added_to_by_both(nvidia, old):
    history = keep_history(nvidia)
    for tool, name in ((old / "slotgpu", "before"), (TOOL, "after")):
        run(nvidia, tool, name)
        nvidia.run(tool, "collect")
    before, after = read(history)[0], nvidia.record("after")
    assert "last_refusal" not in before and after["last_refusal"]
    assert [*map(as_first_released, records(nvidia, TOOL))] == [before, as_first_released(after)]
    assert [record["job"] for record in records(nvidia, old / "slotgpu")] == ["before", "after"]
    for option in ("--by=user", "--by=gpu"):
        now, then = (nvidia.run(tool, "usage", "--csv", option).lines for tool in (TOOL, old / "slotgpu"))
        assert all(line.startswith(f"{start},") for line, start in zip(now, then, strict=True))


def test_a_refusal_in_an_old_record_has_a_cause_only_if_its_first_message_gives_one(nvidia, old):
    keep_history(nvidia)
    run(nvidia, old / "slotgpu", "unknown")
    nvidia.run(old / "slotgpu", "run", "--gpus", "1", "--memory", "4G", "--job", "capped", "--",
               "cu-client", "alloc", 3000, 2000, status=None)
    nvidia.run(old / "slotgpu", "collect")
    unknown, capped = (" ".join(nvidia.tool("job", name).out.split()) for name in ("unknown", "capped"))
    assert "does not say whether at a cap or on a full card" in unknown
    assert "reached its own memory cap of 4.0 GiB" in capped


def test_the_first_release_leaves_a_new_ledger_alone(nvidia, old):
    keep_history(nvidia)
    run(nvidia, TOOL, "after")
    record = nvidia.record()
    nvidia.run(old / "slotgpu", "collect", status=None)
    assert nvidia.record() == record


@timed
def test_a_job_of_the_first_release_takes_turns_with_new_ones(nvidia, old):
    nvidia.start(old / "slotgpu", "run", "--gpus", "0", "--job", "old", "--weight", 3, "--", "cu-client", "burn",
                 "--seconds", 600, "--sync-every", 20, env={"RIG_JOB": "old"})
    eventually(lambda: nvidia.truth("old")["busy_s"])
    names, _ = start_all(nvidia, [Player("cu-client", "--weight 1")])
    before, after = measure(nvidia, ["old", *names], 2)
    assert before["true"] / after["true"] == pytest.approx(3, rel=0.25)
    assert "older slotgpu" in nvidia.tool("pause", "old", status=1).err


def test_saved_totals_become_a_record_after_a_reboot(nvidia, old):
    history = keep_history(nvidia)
    job = started(nvidia.start(old / "slotgpu", "run", "--gpus", "0", "--job", "cut", "--", *ALLOCATOR))
    assert ask(job, 1000) == 0
    nvidia.run(old / "slotgpu", "collect")
    saved, = read(*history.parent.glob("*.running"))
    finish(job)
    nvidia.state.rename(nvidia.directory / "before-the-reboot")
    nvidia.tool("collect")
    record, = read(history)
    assert record["degraded"] and as_first_released(record)["gpus"] == [{**saved["gpus"][0], "memory_bytes": None}]
    assert record["gpus"][0]["peak_memory_bytes"] == 1040 * MIB
    assert {key for key in saved if saved[key] != record.get(key)} == {
        "ledger", "end", "degraded", "first_message", "gpus"}


# What tells the library of each kind of job that it has GPUs 3 and 1.
JOBS = {
    "plain": {"SLOTGPU_GPUS": "3,1"},
    "HTCondor": {"_CONDOR_SLOT": "slot1"},
    "Slurm script": {"SLURM_JOB_ID": 7, "SLURM_TASK_PID": 4242, "SLURM_JOB_GPUS": "3,1"},
    "Slurm step": {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_TASK_PID": 4242, "SLURM_UMASK": "0022",
                   "SLURM_STEP_GPUS": "3,1"},
}


@each_value_once
@on_each_vendor
@pytest.mark.parametrize("kind", JOBS)
def test_a_running_job_keeps_its_view_and_its_cap(node, stack, old, kind):
    """The library's file is replaced, as a package would do it, while a process holds most of the cap."""
    installed = shutil.copy(old / "libslotgpu.so", node.directory / "run/libslotgpu.so")
    if kind == "HTCondor":
        node.map("[slot slot1]\ngpus = 3, 1")
    settings = [f"{name}={value}" for name, value in JOBS[kind].items()]
    start = ["sh", "-c", f'LD_PRELOAD="{installed}:$LD_PRELOAD" exec "$@"', "-"]
    result = node.run("env", *settings, "SLOTGPU_MEMORY=4G", *start, "bash", "-c", f"""
        {stack.client} list
        coproc {{ exec {stack.client} alloc 2500 --hold 60; }}; read <&${{COPROC[0]}}
        cp {SHIM} {installed}.new; mv {installed}.new {installed}
        bash -c '{stack.client} list; {stack.client} alloc 2500 500'
        (unset SLOTGPU_MEMORY; {stack.client} alloc 2500)
        kill $COPROC_PID; wait; {stack.client} alloc 2500""")
    assert result.lines[:3] == result.lines[3:6], result
    assert result.lines[6:] == ["2", "ok", "2", "ok"]
    assert [line.split()[2] for line in result.lines[:6] if line[0].isdigit()] == ["4096"] * 4
    assert len(result.messages) == 2 and not any(record["degraded"] for record in node.records())


@pytest.mark.parametrize("kind", ["Slurm script", "Slurm step"])
def test_a_job_inside_a_slurm_job_stays_inside(nvidia, old, kind):
    """The first release's marker has no field for the task's pid."""
    result = nvidia.run(old / "slotgpu", "run", "--gpus", "1", "--memory", "2G", "--", "bash", "-c", f"""
        cu-client list; LD_PRELOAD=${{LD_PRELOAD/"{old}/libslotgpu.so"/{SHIM}}}
        env -u SLOTGPU_GPUS -u SLOTGPU_MEMORY sh -c 'grep -q {SHIM} /proc/$$/maps && cu-client list'""",
                        env=JOBS[kind])
    assert len(result.listed) == 2 and result.lines[:2] == result.lines[2:] and " 2048" in result.out
