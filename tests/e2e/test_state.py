"""The state directory: when it fails, and when users share it."""
import os
import shutil

import pytest
from history import ALLOCATOR, WAITER, ask, keep_history, read, started
from marks import as_root, each_pair_once, on_each_vendor
from simnode import MIB, TOOL, finish, python

OUT_OF_MEMORY = 2


def overwrite(path, byte):
    with open(path, "r+b") as file:
        file.write(byte * path.stat().st_size)


DAMAGES = {"ones": lambda path: overwrite(path, b"\xff"), "zeros": lambda path: overwrite(path, b"\0"),
           "truncated": lambda path: path.write_text("nonsense"), "deleted": lambda path: path.unlink()}


def ledger_of(node):
    ledger, = node.state.glob("*.ledger")
    return ledger


@as_root
@pytest.mark.parametrize("options", ["ro", "size=4k"])
def test_with_a_full_or_read_only_directory_the_job_uses_its_own(nvidia, options):
    result = nvidia.run("sh", "-c", f"""
        mkdir /run/slotgpu && mount -t tmpfs -o {options} none /run/slotgpu || exit
        {TOOL} run --gpus 0 --memory 4G cu-client alloc 3000 3000
        ls /run/slotgpu; {TOOL} usage --json | grep -c '"refused_allocations": 1, "degraded": false'
        TMPDIR=/run/slotgpu {TOOL} run --gpus 0 --memory 4G cu-client alloc 3000 3000; true""", env={"TMPDIR": "/run"})
    assert result.lines == ["ok", "2", "1", "ok", "2"] and "is not recorded: cannot write in /run/slotgpu" in result.err


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_process_that_starts_after_the_damage_has_its_view_and_its_cap(nvidia, damage):
    history = keep_history(nvidia)
    job = started(nvidia.start_job("3 --memory 4G --job hurt", "sh", "-c", """
        cu-client alloc 500; read go; cu-client list 2>/dev/null; cu-client alloc 3000 3000; true"""))
    nvidia.tool("collect")
    DAMAGES[damage](ledger_of(nvidia))
    result = finish(job)
    assert result.lines[-2:] == ["ok", "2"] and nvidia.pci(3)[0] in result.out and "holds for it alone" in result.err
    assert nvidia.record()["degraded"]
    for status_file in nvidia.state.glob("*.notice"):  # its heartbeat would keep the job alive for some seconds
        status_file.unlink()
    nvidia.tool("collect")
    assert [(record["job"], record["degraded"]) for record in read(history)] == [("hurt", True)]
    assert not list(nvidia.state.glob("*.ledger"))


@pytest.mark.parametrize("damage", ["ones", "deleted"])
def test_a_process_that_holds_memory_keeps_its_cap(nvidia, damage):
    history = keep_history(nvidia)
    job = started(nvidia.start(*ALLOCATOR, bare=True, env={"SLOTGPU_GPUS": 0, "SLOTGPU_MEMORY": "4G"}))
    assert ask(job, 2500) == 0
    DAMAGES[damage](ledger_of(nvidia))
    assert [ask(job, order) for order in (2500, 500, "-", 3000, 3000)] == [OUT_OF_MEMORY, 0, 0, 0, OUT_OF_MEMORY]
    assert sum(".ledger was d" in message for message in finish(job).messages) == 1
    record = nvidia.record()
    assert record["degraded"]
    if damage == "deleted":
        nvidia.tool("collect")
        assert read(history) == [record] and record["gpus"][0]["peak_memory_bytes"] >= 3000 * MIB


@pytest.mark.parametrize("damage", ["zeros", "truncated"])
def test_a_process_goes_on_launching_after_the_damage(nvidia, damage):
    job = started(nvidia.start_job("0 --limit 50%", *ALLOCATOR[:2], ALLOCATOR[2].split("for line")[0] + """
sys.stdin.read()
library.cuMemsetD8_v2(c_uint64(), 0, c_size_t())
ok(library.cuCtxSynchronize())
ok(library.cuMemAlloc_v2(byref(c_uint64()), c_size_t(1 << 20)))"""))
    DAMAGES[damage](ledger_of(nvidia))
    message, = finish(job).messages
    assert "was damaged" in message and nvidia.record()["degraded"]


@as_root
@pytest.mark.parametrize("mount", ["-t tmpfs", "-t overlay -o lowerdir=low,upperdir=up,workdir=work"],
                         ids=["tmpfs", "overlayfs"])
def test_a_forked_child_does_not_keep_its_dead_parents_memory_charged(nvidia, mount):
    parent = python("""
        import os, subprocess, sys
        from allocators import *
        ok(Cuda().take(3000 * MIB)[0])
        subprocess.run(["cu-client", "alloc", "3000"])
        if os.fork() == 0:
            sys.stdin.read()
            os._exit(0)""")
    job = nvidia.start("sh", "-ec", f"""
        mkdir /run/slotgpu /run/layers; mount -t tmpfs none /run/layers; cd /run/layers; mkdir low up work
        mount {mount} none /run/slotgpu
        exec {TOOL} run --gpus 0 --memory 4G -- sh -c '"$@"; cu-client alloc 3000' - "$@" """, "-", *parent)
    assert [job.stdout.readline() for _ in range(2)] == ["2\n", "ok\n"]
    finish(job)


@each_pair_once
@pytest.mark.parametrize("size", [0, 4096])
@pytest.mark.parametrize("call", ["memory.take(500 * MIB)[0]", "memory.give(block)", "memory.free_mib()"])
@on_each_vendor
def test_a_memory_call_outlives_a_ledger_that_was_cut_short(node, stack, call, size):
    job = started(node.start_job("0 --memory 4G", *python(f"""
        import time
        from allocators import *
        memory = {"Hip" if stack.vendor == "amd" else "Cuda"}()
        block = memory.take(2500 * MIB)[1]
        time.sleep(1)  # until the meter, which checks too, looks only rarely
        print(flush=True)
        input()
        time.sleep(0.03)
        {call}
        gpuapi.show(memory.take(2500 * MIB)[0], memory.take(2500 * MIB)[0])""")))
    os.truncate(ledger_of(node), size)
    assert ask(job, "go") == [0 if "give" in call else OUT_OF_MEMORY, OUT_OF_MEMORY]
    assert "was damaged" in finish(job).messages[0]


def test_a_job_outlives_the_whole_directory(nvidia):
    job = started(nvidia.start("sh", "-c", "echo; read go; cu-client burn --seconds 0.1", bare=True,
                               env={"SLOTGPU_GPUS": 0}))
    shutil.rmtree(nvidia.state)
    assert "not recorded" in finish(job).messages[0] and nvidia.truth()["kernels"] > 0


@as_root
@pytest.mark.parametrize("kind", ["file", "link", "fifo", "directory"])
def test_a_ledgers_name_that_another_user_took_costs_the_job_nothing(host, kind):
    slurm, target = {"SLURM_JOB_ID": 5}, host.directory / "target"
    host.tool("run", "true", env=slurm)
    ledger = ledger_of(host)
    ledger.unlink()
    {"file": ledger.touch, "link": lambda: ledger.symlink_to(target), "fifo": lambda: os.mkfifo(ledger),
     "directory": ledger.mkdir}[kind]()
    os.lchown(ledger, 1234, 1234)
    for _ in range(2):
        host.tool("run", "true", env=slurm)
    assert host.record()["uid"] == 0 and len(list(host.state.iterdir())) == 2 and not target.exists()


def test_readers_pass_over_whatever_lies_in_the_directory(host):
    history, outside = keep_history(host), host.directory / "outside"
    host.job("none --job good", "true")
    good = ledger_of(host)
    outside.mkdir()
    shutil.copy(good, outside / "1-kept")
    shutil.copy(good, host.state / "copy.ledger")
    (host.state / "gpu-link").symlink_to(outside)
    for suffix in ("ledger", "ledger.0.notice"):
        os.mkfifo(host.state / f"fifo.{suffix}")
        (host.state / f"zero.{suffix}").symlink_to("/dev/zero")
        (host.state / f"link.{suffix}").symlink_to(outside / "1-kept")
        (host.state / f"\x1b[2J.{suffix}").mkdir()
        with open(host.state / f"huge.{suffix}", "wb") as huge:
            huge.truncate(1 << 40)
    for command in ("usage", "top", "collect"):
        assert "\x1b" not in host.tool(command).err
    assert [record["job"] for record in read(history)] == ["good"] and not (host.state / "copy.ledger").exists()
    assert (outside / "1-kept").stat().st_size > 0


def test_a_ledger_of_a_later_version_is_left_for_that_version(host):
    keep_history(host)
    host.job("none", "true")
    with open(ledger_of(host), "r+b") as ledger:
        ledger.seek(12)
        ledger.write(b"\3")
    assert "it is version 3" in host.tool("collect").err and ledger_of(host)


def test_nonsense_in_a_ledger_spoils_no_report(nvidia):
    history = keep_history(nvidia)
    nvidia.run("true", bare=True, env={"SLOTGPU_GPUS": 0})
    ledger = ledger_of(nvidia)
    content = ledger.read_bytes()
    counters = content.index(ledger.name.encode()) + 64
    ledger.write_bytes(content[:16] + b"\xff" * 256 + content[272:counters] + b"\xff" * (len(content) - counters))
    for options in ("--csv", "--classad", "--prometheus", "--by=gpu"):
        assert nvidia.tool("usage", options).err == ""
    nvidia.tool("collect")
    assert nvidia.records() == read(history) and len(read(history)) == 1


@as_root
def test_only_an_account_that_runs_others_jobs_can_name_another_user(nvidia):
    nvidia.job("none --job first", "true")
    for uid in (54321, 65534):
        nvidia.tool("run", "true", user=uid, env={"SLURM_JOB_ID": uid, "SLURM_JOB_USER": "alice"})
    assert [(record["uid"], record["user"], record["claimed_user"]) for record in nvidia.records()[1:]] == [
        (54321, "54321", "alice"), (65534, "alice", None)]


@as_root
def test_root_takes_no_directory_of_another_user_for_its_own(host):
    started(host.start_job("none", *WAITER))
    planted = host.state.rename(host.directory / "slotgpu-0")
    assert len(host.records()) == 1
    os.chown(planted, 1234, 1234)
    assert host.records() == []
