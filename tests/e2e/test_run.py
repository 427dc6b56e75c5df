"""`slotgpu run` behaves as the command would without it, with and without --report."""
import json
import os
import pty
import shutil
import signal
import time

import pytest
from marks import timed
from simnode import SHIM, TOOL, clean_environment, finish, python


@pytest.fixture(params=["none", "none --report report.json"])
def slot(request):
    return request.param


def test_the_exit_status_is_the_commands(host, slot):
    host.job(slot, "sh", "-c", "exit 42", status=42)
    host.job(slot, "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "No such file" in host.job(slot, "./missing", status=127).err
    assert "Permission denied" in host.job(slot, "/etc/passwd", status=126).err


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_exactly_once(host, slot, send):
    job = host.start_job(slot, *python("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
        print(flush=True)
        signal.sigwaitinfo([signal.SIGRTMIN])
        print(signal.sigtimedwait([signal.SIGRTMIN], 0.3))
    """))
    job.stdout.readline()
    time.sleep(0.1)
    send(job.pid, signal.SIGRTMIN)
    assert finish(job).lines == ["None"]


def test_killing_run_kills_the_command(host, slot):
    job = host.start_job(slot, "sh", "-c", "echo; exec sleep 300")
    job.stdout.readline()
    job.kill()
    assert finish(job, -signal.SIGKILL).out == ""  # the pipe has closed


def test_descriptors_dispositions_and_the_umask_are_inherited(host, slot):
    setup = "trap '' HUP CHLD; umask 027; exec 7</dev/null 0<&-; exec"
    look = "bash -c 'ls /proc/$$/fd; exec grep -E \"Sig(Ign|Blk|Pnd)|Umask\" /proc/self/status'"
    bare = host.run("bash", "-c", f"{setup} {look}")
    assert "7" in bare.lines
    assert host.run("bash", "-c", f"{setup} {TOOL} run --gpus {slot} -- {look}") == bare


def test_the_command_has_the_terminal_and_gets_its_keys(host, slot):
    child, terminal = pty.fork()
    if child == 0:
        os.chdir(host.directory)
        script = "trap 'exit 7' INT; read line </dev/tty; echo got $line; while :; do sleep 0.05; done"
        os.execve(TOOL, [TOOL, "run", "--gpus", *slot.split(), "sh", "-c", script], clean_environment(host.env))
    os.write(terminal, b"word\n")
    output = b""
    while b"got word" not in output:
        output += os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_an_existing_preload_is_kept_and_ours_is_added_once(host):
    result = host.job("none", TOOL, "run", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    assert result.lines == [f"{SHIM}:libm.so.6"]


@timed
def test_the_report_is_written_even_for_a_killed_command(nvidia):
    nvidia.job("3,1 --job one --report one.json", "sh", "-c", "cu-client burn --seconds 0.3; kill -9 $$", status=137)
    report = json.loads((nvidia.directory / "one.json").read_text())
    assert (report["version"], report["job"], [gpu["pci"] for gpu in report["gpus"]]) == (1, "one", nvidia.pci(3, 1))
    assert report["end"] and report["wall_seconds"] >= report["gpus"][0]["gpu_seconds"] > 0


@pytest.mark.parametrize("arguments, cause", [
    ("--gpus none", "run needs a command"),
    ("--gpu none --slto a true", "did you mean --slot?"),
    ("--gpus none --guard flod true", "did you mean 'fold'?"),
    ("--gpus banana true", "'banana' does not name a GPU"),
    ("--gpus none --slot a true", "both a slot"),
    ("--slot a true", "does not exist; write a map"),
    ("--guard fold true", "--guard needs a slot"),
    ("--gpus none --report /proc/none/x true", "cannot write /proc/none/x"),
])
def test_a_wrong_call_exits_125_and_names_the_cause(host, arguments, cause):
    assert cause in host.tool("run", *arguments.split(), status=125).err


def test_a_missing_or_damaged_library_stops_the_job(host):
    tool = shutil.copy(TOOL, host.etc)
    assert "cannot find libslotgpu.so" in host.run(tool, "run", "--gpus", "none", "true", status=125).err
    (host.etc / SHIM.name).write_bytes(SHIM.read_bytes()[:5000])
    assert "is damaged" in host.run(tool, "run", "--gpus", "none", "true", status=125).err


@pytest.mark.parametrize("option, advice", [
    ("--limit 1.0", "write 100%"), ("--limit 1", "write 100%"), ("--memory 4", "write 4G"),
    ("--memory 4294967296", "write 4294967296B"), ("--limit 1%", None), ("--limit 30", None), ("--memory 4M", None),
    ("--memory 4096", None)])
def test_a_number_that_was_probably_meant_otherwise_gets_a_message(host, option, advice):
    result = host.job(f"none {option}", "echo", "ran")
    assert result.lines == ["ran"]
    assert [line.startswith(option) and line.endswith(advice) for line in result.messages] == [True] * bool(advice)
