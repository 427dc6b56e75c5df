"""`slotgpu collect`."""
import json
import os
import shutil
import subprocess

import pytest
from history import ALLOCATOR, WAITER, ask, eventually, gpu, keep_history, multiply_ledger, read, started
from history import record as made_up
from marks import as_root, timed
from simnode import GIB, MIB, ROOT, TOOL, finish, objects_of

# Dies just before the call that changes a file for the Nth time. A write gets half-way first.
KILLER = r"""
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
static int is_due(void) { static int calls; return ++calls == atoi(getenv("DIE_AT")); }
#define CALL(...) { if (is_due()) raise(SIGKILL); return syscall(__VA_ARGS__); }
ssize_t pwrite(int fd, const void *from, size_t size, off_t at) CALL(SYS_pwrite64, fd, from, size, at)
int fsync(int fd) CALL(SYS_fsync, fd)
int unlink(const char *path) CALL(SYS_unlinkat, -100, path, 0)
ssize_t write(int fd, const void *from, size_t size)
{
    if (is_due() && syscall(SYS_write, fd, from, size * 3 / 4) >= 0) raise(SIGKILL);
    return syscall(SYS_write, fd, from, size);
}
"""

CALLER = r"""
#include "records/collection.h"
#include "records/record.h"
int main(int argc, char **argv)
{
    struct sg_error error;
    return argc > 1 ? puts(sg_record_summary(json_loads(argv[1], 0, NULL))) < 0
                    : !sg_collect(SG_DEFAULT_PAUSE_SECONDS, true, &error);
}
"""


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    """Calls the functions that other commands use."""
    directory = tmp_path_factory.mktemp("caller")
    subprocess.run(["ar", "rcT", directory / "all.a", *objects_of("tools/**/*.c", "shim/core/*/*.c")], check=True)
    subprocess.run(["cc", f"-I{ROOT}/tools", f"-I{ROOT}/shim", "-o", directory / "caller", "-xc", "-", "-xnone",
                    directory / "all.a", "-ljansson", "-lyajl", "-lz"], input=CALLER, text=True, check=True)
    return directory / "caller"


@pytest.fixture
def history(host):
    return keep_history(host)


def names(records):
    return sorted(record["job"] for record in records)


def test_ended_jobs_move_and_running_ones_stay(host, history):
    host.job("none --job run", "true")
    host.run("true", bare=True, env={"SLOTGPU_GPUS": "none", "SLOTGPU_JOB": "bare"})
    host.job("none --job killed", "sh", "-c", "kill -9 $$", status=-9)
    live = started(host.start_job("none --job live", *WAITER))
    for _ in range(2):
        assert host.tool("collect").err == ""
        assert names(read(history)) == ["bare", "killed", "run"] and all(each["end"] for each in read(history))
    assert len(list(host.state.iterdir())) == 1 and names(host.records()) == ["bare", "killed", "live", "run"]
    finish(live)
    host.tool("collect")
    assert host.records() == read(history) and len(read(history)) == 4 and not list(host.state.iterdir())


@timed
def test_a_gpu_job_keeps_its_figures_and_leaves_no_file(nvidia):
    history = keep_history(nvidia)
    nvidia.run("cu-client", "burn", "--seconds", "0.1", bare=True, env={"SLOTGPU_GPUS": 0})
    before = nvidia.record()
    nvidia.tool("collect")
    assert read(history) == [before] and before["gpus"][0]["gpu_seconds"] > 0
    assert [path.name for path in nvidia.state.rglob("*") if path.is_file()] == ["bell"]


def test_a_kill_at_any_step_neither_loses_nor_repeats_a_job(host, history, tmp_path):
    killer = tmp_path / "killer.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", killer, "-xc", "-"], input=KILLER, text=True, check=True)
    lost = started(host.start_job("none --job lost", *WAITER))
    host.tool("collect")
    finish(lost)
    shutil.rmtree(host.state)
    started(host.start_job("none --job live", *WAITER))
    for name in "ab":
        host.run("true", bare=True, env={"SLOTGPU_GPUS": "none", "SLOTGPU_JOB": name})
    shutil.copytree(host.state.parent, tmp_path / "before")
    for step in range(1, 100):
        shutil.rmtree(history.parent)
        shutil.copytree(tmp_path / "before", host.state.parent, dirs_exist_ok=True)
        status = host.tool("collect", env={"LD_PRELOAD": killer, "DIE_AT": step}, status=None).status
        assert names(host.records()) == ["a", "b", "live", "lost"], step
        if step % 2:
            history.rename(f"{history}.1")
        host.tool("collect")
        text = "".join(path.read_text() + "\n" for path in history.parent.glob("usage*"))
        whole = [line.split('"')[5] for line in text.splitlines() if line.endswith("]}")]
        assert sorted(whole) == ["a", "b", "lost"] and len(list(host.state.iterdir())) == 1, step
        if status == 0:
            break
    assert 10 < step < 99


def test_ten_thousand_jobs_and_four_collects_at_once(host, history):
    host.job("none", "true")
    multiply_ledger(host.state, host.record()["run"], 10000)
    for process in [host.start(TOOL, "collect") for _ in range(4)]:
        finish(process)
    runs = [record["run"] for record in read(history)]
    assert len(runs) == len(set(runs)) == 10000 and not list(host.state.iterdir())


def test_a_reboot_leaves_the_totals_that_were_last_saved(nvidia):
    history = keep_history(nvidia)
    job = started(nvidia.start_job("0 --job long", *ALLOCATOR))
    ask(job, 1000)
    nvidia.tool("collect")
    ask(job, 2000)
    finish(job)
    nvidia.state.rename(nvidia.directory / "before-the-reboot")
    shown = nvidia.record()
    for _ in range(2):
        nvidia.tool("collect")
        assert read(history) == [shown]
    assert shown["end"] and shown["degraded"] and 1000 * MIB <= shown["gpus"][0]["peak_memory_bytes"] < 3000 * MIB


def test_a_collect_of_another_state_directory_ends_no_job(host, history):
    started(host.start_job("none", *WAITER))
    host.tool("collect")
    host.tool("collect", env={"SLOTGPU_STATE_DIR": host.directory / "other"})
    assert read(history) == []


def test_slurm_steps_keep_one_record_and_a_restart_has_its_own(host, history):
    for restarts in (0, 0, 1, 1):
        host.tool("run", "true", env={"SLURM_JOB_ID": 77, "SLURM_RESTART_COUNT": restarts})
        host.tool("collect")
    assert read(history) == []
    host.tool("collect", "--pause", "0")
    assert [(record["job"], record["attempt"]) for record in read(history)] == [("77", 1), ("77", 2)]


def test_a_named_job_is_joined_after_its_earlier_attempt_was_collected(host, history):
    host.job("none --job x", "true")
    started(host.start_job("none --job x", *WAITER))
    host.tool("collect")
    host.job("none --job x", "true")
    assert [(record["attempt"], bool(record["end"])) for record in host.records()] == [(1, True), (2, False)]


def test_a_history_that_cannot_be_written_loses_nothing(host, history):
    for _ in range(8):
        host.job("none", "true")
    assert "cannot write /proc/none/h" in host.tool("collect", env={"SLOTGPU_HISTORY": "/proc/none/h"}, status=1).err
    assert "File too large" in host.run("prlimit", "--fsize=2000", TOOL, "collect", status=1).err
    assert read(history) == [] and len(host.records()) == 8
    host.tool("collect")
    assert len(read(history)) == 8


@as_root
def test_a_user_has_a_history_of_their_own_unless_root_keeps_the_nodes(nvidia):
    nvidia.job("0 --job roots", "true")
    script = f"""
        mount -t tmpfs -o mode=755 none /var/lib && mkdir -m 777 /run/home || exit
        as() {{ setpriv --reuid 1234 --regid 1234 --clear-groups env HOME=/run/home /run/slotgpu-copy "$@"; }}
        as run --gpus 0 --job first true; as collect
        mkdir /var/lib/slotgpu
        as run --gpus 0 --job second true; as collect; {TOOL} collect
        cut -d'"' -f6 /run/home/.local/state/slotgpu/usage.jsonl /var/lib/slotgpu/usage.jsonl
        as usage --json | cut -d'"' -f6"""
    for built in ("slotgpu-copy", "slotgpu-main", "libslotgpu.so"):
        shutil.copy(TOOL.parent / built.replace("-copy", ""), nvidia.directory / "run" / built)
        os.chmod(nvidia.directory / "run" / built, 0o755)
    result = nvidia.run("env", "-u", "SLOTGPU_HISTORY", "TMPDIR=/run", "sh", "-c", script)
    assert result.lines == ["first", "roots", "second", "first", "second"], result


@as_root
def test_a_job_in_another_pid_namespace_stays_until_it_ends(host, history):
    job = started(host.start("unshare", "--pid", "--fork", "--mount-proc", TOOL, "run", "--gpus", "none", *WAITER))
    host.tool("collect")
    assert read(history) == []
    finish(job)
    assert len(eventually(lambda: host.tool("collect") and read(history))) == 1


def test_the_quiet_collect_prints_nothing_and_never_waits(host, history, caller):
    host.tool("collect")
    host.job("none", "true")
    (host.state / "bad.ledger").write_text("nonsense")
    host.run("flock", history.with_name(".usage.jsonl.lock"), caller)
    assert read(history) == []
    result = host.run(caller)
    assert (result.out, result.err, len(read(history))) == ("", "", 1)


@pytest.mark.parametrize("fields, line", [
    ({"gpus": [gpu(memory_limit_bytes=4 * GIB, share=0.25),
               gpu(1, memory_limit_bytes=4 * GIB, share=0.25, method="unused", gpu_seconds=0, peak_memory_bytes=0)],
      "refused_allocations": 1},
     "used 1 of 2 GPUs in 1h00m, average use 25% with a share of 25%, peak memory 3072 of 4096 MiB, "
     "1 allocation refused"),
    ({"gpus": [gpu(gpu_seconds=None, method=None)], "degraded": True},
     "used 1 of 1 GPU in 1h00m, average use not measured, peak memory 3072 MiB; these figures may lack something"),
    ({"gpus": []}, "had no GPU in 1h00m")])
def test_the_line_for_a_jobs_owner(host, caller, fields, line):
    assert host.run(caller, json.dumps(made_up(1, job="a\n", **fields))).lines == [f"job a? {line}"]
