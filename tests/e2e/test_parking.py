"""A neighbour's GPU memory moves to the host when a job needs the room, and comes back whole."""
import os
import signal
import time

import pytest
from history import ask, eventually
from holder import BYTES
from lending import OUT_OF_MEMORY, answer, fill_card, gpu_of, has_answered, start_holder, take_turns, tell
from marks import on, timed
from simnode import MIB, PROGRAMS, TOOL, finish, python


@pytest.fixture
def card(make_node):
    """It has 600 MiB left, and anyone who idles may be parked."""
    node = make_node(nvidia=1)
    node.policy("park_after = 0")
    fill_card(node, 600)
    return node


def on_card(node, name, number=0):
    return node.truth(name, number)["mem_mib"]


def test_two_jobs_that_do_not_fit_together_take_the_card_in_turn(card):
    first, second = start_holder(card, "first", mib=300), start_holder(card, "second", mib=300)
    assert on_card(card, "first") == 0 and on_card(card, "second") > 300
    gpu = gpu_of(card, "first")
    assert (gpu["memory_bytes"], gpu["parked_bytes"]) == (0, 340 * MIB)
    assert "(parked " in card.tool("top", "--interval", "0.1").out
    for _ in range(2):
        assert ask(first, "check()") and on_card(card, "second") == 0
        assert ask(second, "check()") and on_card(card, "first") == 0
    assert finish(first).err == finish(second).err == ""
    record = card.record("first")
    assert 0 < record["gpus"][0]["parked_seconds"] < record["wall_seconds"] and not record["degraded"]
    assert record["gpus"][0]["peak_memory_bytes"] == 340 * MIB and record["refused_allocations"] == 0


def test_nothing_is_parked_by_default(card):
    card.policy("")
    first = start_holder(card, "first", mib=300)
    assert ask(start_holder(card, "second"), "hold(300)") == OUT_OF_MEMORY
    assert "parking off" in card.tool("park", "first", status=1).err
    assert not card.record("first")["paused"] and ask(first, "check()")
    assert not list(card.state.glob("memory-*"))


def test_nobody_is_parked_for_a_request_that_would_still_not_fit(card):
    start_holder(card, "first", mib=300)
    assert ask(start_holder(card, "second"), "hold(700)") == OUT_OF_MEMORY
    assert on_card(card, "first") > 300 and gpu_of(card, "first")["parked_seconds"] == 0


def test_an_owner_is_parked_only_once_it_has_idled_long_enough(card):
    card.policy("park_after = 10m")
    start_holder(card, "first", mib=300)
    assert ask(start_holder(card, "second"), "hold(300)") == OUT_OF_MEMORY
    assert on_card(card, "first") > 300


@timed
def test_a_busy_owner_is_not_parked(card):
    card.policy("park_after = 2s")
    first, second = start_holder(card, "first", mib=300), start_holder(card, "second")
    tell(first, "all(check() for _ in range(10 ** 6))")
    assert ask(second, "hold(300)") == OUT_OF_MEMORY and on_card(card, "first") > 300


def test_backfill_parks_first_and_then_the_longest_idle(card):
    older, newer = start_holder(card, "older", mib=60), start_holder(card, "newer", mib=60)
    backfill, owner = start_holder(card, "backfill", "--class backfill", 60), start_holder(card, "owner", mib=100)
    time.sleep(0.5)
    for parked in (["backfill"], ["backfill", "older"], ["backfill", "older", "newer"]):
        assert ask(owner, "hold(150 if len(held) == 1 else 94)") == 0
        assert [name for name in ("backfill", "older", "newer") if not on_card(card, name)] == parked
    finish(owner)
    assert all(ask(job, "check()") for job in (older, newer, backfill))


def test_busy_backfill_is_parked_at_once_and_returns_when_the_owner_has_freed_the_room(card):
    card.policy("park_after = 10m")
    backfill, owner = start_holder(card, "backfill", "--class backfill", 300), start_holder(card, "owner")
    tell(backfill, "all(check() for _ in iter(lambda: os.path.exists('enough'), True))")
    eventually(lambda: ask(owner, "free_mib()") > 450)
    assert ask(owner, "hold(400)") == 0 and on_card(card, "backfill") == 0
    (card.directory / "enough").touch()
    assert not has_answered(backfill, 1) and ask(owner, "check()")
    assert ask(owner, "free()") == 0 and answer(backfill) is True
    assert card.record("backfill")["eviction_asked"] is None


def test_a_job_that_fills_the_card_can_still_be_parked(card):
    """libcuda needs a little of the card to make a checkpoint, and never makes one again after a failure."""
    first = start_holder(card, "first")
    time.sleep(0.3)
    assert ask(first, "[list(iter(lambda: hold(mib), 2)) for mib in (128, 16, 2)] and len(held)") > 3
    assert ask(start_holder(card, "second", mib=200), "check()") and ask(first, "check()")


def test_memory_that_the_driver_takes_for_itself_makes_room_too(card):
    first, second = start_holder(card, "first", mib=300), start_holder(card, "second")
    assert ask(second, f"cuda_module(library, '.visible .global .b8 table[{300 << 20}];')[0]") == 0
    assert on_card(card, "first") == 0 and ask(first, "check()")


def test_the_cap_counts_the_same_after_a_restore(card):
    """libcuda then names its memory anew to the kernel driver."""
    job = start_holder(card, "job", "--memory 200M")
    load = f"[globals().update(module=cuda_module(library, '.visible .global .b8 table[{100 << 20}];')), module[0]][1]"
    assert ask(job, load) == 0
    before = gpu_of(card, "job")["memory_bytes"]
    card.tool("park", "job")
    card.tool("resume", "job")
    assert ask(job, "hold(100)") == OUT_OF_MEMORY and gpu_of(card, "job")["memory_bytes"] == before > 120 * MIB
    assert ask(job, "library.cuModuleUnload(module[1])") == 0 and ask(job, "hold(100)") == 0
    assert ask(job, load) == OUT_OF_MEMORY


def test_a_job_on_two_cards_leaves_and_returns_to_both(make_node):
    node = make_node(nvidia=2)
    node.policy("park_after = 10m")
    job = start_holder(node, "job", mib=20, gpus="0,1")
    assert ask(job, "cuda_context(library, 1) and hold(40)") == 0
    node.tool("park", "job")
    assert on_card(node, "job", 0) == on_card(node, "job", 1) == 0
    node.tool("resume", "job")
    assert ask(job, "is_intact()") and on_card(node, "job", 1) == on_card(node, "job", 0) + 20


def test_a_parked_job_can_be_suspended_and_its_calls_wait_for_resume(card):
    job = start_holder(card, "job", mib=300)
    card.tool("park", "job")
    tell(job, "check()")
    assert not has_answered(job, 0.5) and on_card(card, "job") == 0
    os.kill(job.own_pid, signal.SIGSTOP)
    other = start_holder(card, "other", mib=400)
    gpu = gpu_of(card, "job")
    assert gpu["paused_seconds"] >= gpu["parked_seconds"] > 0.5
    os.kill(job.own_pid, signal.SIGCONT)
    card.tool("resume", "job")
    assert answer(job) is True and ask(other, "check()")


def test_a_restore_waits_out_a_process_outside_slotgpu(card):
    job = start_holder(card, "job", mib=300)
    card.tool("park", "job")
    outsider = card.start("cu-client", "alloc", 400, "--hold", 600)
    assert outsider.stdout.readline() == "ok\n"
    card.tool("resume", "job")
    tell(job, "check()")
    assert not has_answered(job, 1)
    outsider.kill()
    assert answer(job) is True


@timed
def test_a_restore_survives_an_outsider_that_takes_the_room_in_the_middle_of_it(card):
    job = start_holder(card, "job")
    assert ask(job, "sum(hold(20) for _ in range(15))") == 0
    thief = card.start(*python("""
        import time
        from gpuapi import *
        library, free, total, address = cuda(), c_size_t(), c_size_t(), c_uint64()
        cuda_context(library)
        show("ready")
        while input():
            ok(library.cuMemGetInfo_v2(byref(free), byref(total)))
            before = free.value
            show("watching")
            while free.value == before:
                library.cuMemGetInfo_v2(byref(free), byref(total))
            code = library.cuMemAlloc_v2(byref(address), c_size_t(300 << 20))
            time.sleep(0.5)
            show(code or library.cuMemFree_v2(address))
    """))
    assert answer(thief) == "ready"
    for _ in range(10):
        card.tool("park", "job")
        card.tool("resume", "job")
        assert ask(thief, "go") == "watching" and ask(job, "check()")
        if answer(thief) == 0:
            break
    assert "outside slotgpu took the room" in card.record("job")["first_message"]


@pytest.mark.parametrize("deed, reason", [
    ("library.cuIpcGetMemHandle((c_uint64 * 8)(), held[0][0])", "shares GPU memory"),
    ("library.cuMemExportToShareableHandle(None, 0, 1, 0)", "shares GPU memory"),
    ("library.cuMulticastCreate(None, None)", "multicast"),
    ("library.cuMemAllocManaged(byref(c_uint64()), c_size_t(1 << 20), 1)", "managed memory"),
    ("library.cuStreamBeginCapture_v2(out(library.cuStreamCreate, 1), 2)", "capturing"),
])
def test_a_process_that_cannot_be_parked_safely_is_not_and_top_says_why(card, deed, reason):
    first = start_holder(card, "first", mib=300)
    ask(first, deed)
    eventually(lambda: gpu_of(card, "first")["unparkable"])
    assert ask(start_holder(card, "second"), "hold(300)") == OUT_OF_MEMORY
    assert reason in card.tool("top", "--interval", "0.1").out.split("cannot be parked")[1]
    if reason != "capturing":
        assert reason in card.tool("park", "first", status=1).err
        card.tool("resume", "first")
        assert ask(first, "check()")
    assert on_card(card, "first") > 300


def test_a_job_is_not_parked_into_more_ram_than_its_scheduler_gave_it(card):
    slurm = {"SLURM_JOB_GPUS": 0, "SLURM_TASK_PID": 1}
    small = start_holder(card, "small", mib=200, env={**slurm, "SLURM_JOB_ID": 1, "SLURM_MEM_PER_NODE": 300})
    start_holder(card, "large", mib=200, env={**slurm, "SLURM_JOB_ID": 2, "SLURM_MEM_PER_NODE": 1000})
    assert "RAM" in card.tool("park", "1", status=1).err and on_card(card, "small") > 200
    card.tool("park", "2")
    card.tool("resume", "1")
    assert on_card(card, "large") == 0 and ask(small, "check()")


@on("hip7")
def test_hip_is_not_parked(node, stack):
    node.policy("park_after = 0")
    job = node.start_job("0 --job job", stack.client, "alloc", 100, "--hold", 60)
    assert job.stdout.readline() == "ok\n"
    assert "HIP or OpenCL" in node.tool("park", "job", status=1).err


@on("cudart", "driver")
def test_a_parked_process_ends_without_taking_the_card_back(card, stack):
    job = card.start_job("0 --job job", stack.client, "alloc", 300, "--launch", "--hold", 4, env={"RIG_JOB": "job"})
    assert job.stdout.readline() == "ok\n"
    card.tool("park", "job")
    assert finish(job).err == "" and card.record("job")["gpus"][0]["parked_seconds"] > 0


@on("cudart", "driver")
@pytest.mark.parametrize("verb", ["burn --graph", "burn --sync-every 50", "threads", "streams", "capture", "fork"])
def test_programs_of_many_habits_go_on_after_being_parked_at_any_moment(node, stack, verb):
    node.policy("park_after = 10m")
    job = node.start_job("0,1 --job job", stack.client, *verb.split(), "--seconds", 2, env={**BYTES, "RIG_JOB": "job"})
    eventually(lambda: on_card(node, "job"))
    while job.poll() is None:
        node.tool("park", "job", status=None)
        node.tool("resume", "job", status=None)
        time.sleep(0.2)
    assert finish(job).err == "" and gpu_of(node, "job")["parked_seconds"] and not node.record("job")["degraded"]


def test_every_way_to_reach_libcuda_passes_the_gate(card):
    """Also with arguments of every kind: floats, and more words than fit in registers."""
    card.tool("run", "--gpus", "0", "--job", "job", "--", *python(f"""
        import subprocess
        from gpuapi import *
        library, found = cuda(), c_void_p()
        cuda_context(library)
        event, kernel, reference = out(library.cuEventCreate, 0), cuda_kernel(library), out(library.cuTexRefCreate)
        ok(library.cuGetProcAddress_v2(b"cuEventQuery", byref(found), 12000, c_uint64(0), None))
        low, high = ctypes.c_float(), ctypes.c_float()
        for call in (lambda: ctypes.CFUNCTYPE(c_int, c_void_p)(found.value)(event), library.cuCtxSynchronize,
                     lambda: cuda_launch(library, kernel),
                     lambda: library.cuTexRefSetMipmapLevelClamp(reference, ctypes.c_float(1.5), ctypes.c_float(2.5))):
            subprocess.run("{TOOL} park job && {TOOL} resume job", shell=True, check=True)
            ok(call())
        ok(library.cuTexRefGetMipmapLevelClamp(byref(low), byref(high), reference))
        assert (low.value, high.value) == (1.5, 2.5)
    """), env=BYTES)
    assert card.run(TOOL, "run", "--gpus", "0", "--", PROGRAMS / "bin/linked-now").lines[0].lower() == card.pci(0)[0]


def test_a_crowd_with_kills_and_a_racer_loses_no_job_and_no_byte(make_node):
    """`make bench BENCH=parking` runs a thousand cycles."""
    assert take_turns(make_node(nvidia=1), cycles=25, seed=3)["kills"] > 0
