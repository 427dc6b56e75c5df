"""`slotgpu top`, as a snapshot and under tmux."""
import re
import shlex
import subprocess

import pytest
from history import ALLOCATOR, WAITER, ask, eventually, started
from marks import as_root
from simnode import TOOL, clean_environment, finish


class Terminal:
    def __init__(self, node):
        self.node = node
        self.socket = node.directory / "tmux"

    def tmux(self, *words):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words], check=True,
                              encoding="utf-8", capture_output=True, env=clean_environment(),
                              cwd=self.node.directory).stdout

    def start(self, *variables):
        command = shlex.join(map(str, [*self.node.prefix(), "env", *variables, TOOL, "top", "--interval", "0.1"]))
        self.tmux("new-session", "-d", "-x", "100", "-y", "20", f"{command}; echo status $?; read never")

    def shows(self, pattern, *options):
        return eventually(lambda: self.tmux("capture-pane", "-p", *options), re.compile(pattern, re.S).search)


@pytest.fixture
def terminal(nvidia):
    made = Terminal(nvidia)
    yield made
    made.tmux("kill-server")


def row(result, job):
    return next((line.split() for line in result.lines if line.startswith(f"  {job} ")), None)


def test_a_snapshot_has_each_card_and_its_running_jobs(nvidia):
    nvidia.map("[slot half]\ngpus = 1\nmemory = 8G")
    nvidia.job("0 --job over", "true")
    job = started(nvidia.start(TOOL, "run", "--slot", "half", "--job", "a\x1b[2J", *ALLOCATOR))
    assert (ask(job, 3000), ask(job, 6000)) == (0, 2)
    result = nvidia.tool("top", "--interval", "0.1")
    assert [line.split()[:3] for line in result.lines if line.startswith("GPU")] == [
        ["GPU", str(number), pci] for number, pci in enumerate(nvidia.pci(0, 1, 2, 3))]
    assert result.lines[1].endswith("no job, 16384 MiB") and "1 job" in result.lines[2] and "\x1b" not in result.out
    name, _, use, memory, refused, idle, held, age, share, slot, pid, *command = result.lines[3].split()
    assert (refused, command[:2]) == ("1", ["python3", "-c"]) and int(pid) and result.lines[2].endswith("/16384 MiB")
    assert (slot, use, share, held, name) == ("half", "0%", "50%", "0.0s", "a?[2J") and idle == age
    assert memory == f"{nvidia.record(job.args[-4])['gpus'][0]['memory_bytes'] / 2**20:.0f}/8192"


def test_an_inner_job_counts_once_and_a_dead_process_holds_nothing(nvidia):
    nested = f"{TOOL} run --job inner cu-client alloc 1000 --hold 100"
    job = started(nvidia.start_job("0 --job outer", "sh", "-c", f"{nested} & read go; kill -9 $!; wait; echo 1; cat"))
    result = nvidia.tool("top", "--interval", "0.1")
    assert "1 job" in result.lines[1] and row(result, "inner")[3] == row(result, "outer")[3] != "0/-"
    assert "(inner)" in row(result, "inner") and "cu-client" in row(result, "outer")
    ask(job, "")
    assert row(nvidia.tool("top", "--interval", "0.1"), "outer")[3] == "0/-"


@as_root
def test_a_user_sees_the_jobs_of_others(nvidia):
    idle = started(nvidia.start_job("0 --job idle", *WAITER))
    nvidia.start("cu-client", "burn", "--seconds", "100", bare=True, user=54321,
                 env={"SLOTGPU_GPUS": 1, "SLOTGPU_JOB": "busy", "SLOTGPU_MEMORY": "4G"})

    def look():
        return nvidia.tool("top", "--interval", "0.1", user=54322)
    result = eventually(look, lambda seen: row(seen, "idle") and row(seen, "busy") and row(seen, "busy")[2] != "0%")
    assert row(result, "idle")[1] == "root" and row(result, "busy")[1] == "54321" and "cu-client" in row(result, "busy")
    filtered = nvidia.tool("top", "--interval", "0.1", "--user", "54321")
    assert row(filtered, "busy") and not row(filtered, "idle") and filtered.out.count("1 job") == 2
    assert re.fullmatch(r"[1-9]\d*/4096", row(result, "busy")[3])
    assert {path.stat().st_mode & 0o777 for path in nvidia.state.glob("*.ledger")} == {0o600}
    finish(idle)
    eventually(look, lambda seen: not row(seen, "idle"))


def test_inside_a_job_it_still_shows_the_whole_node(nvidia):
    result = nvidia.job("1 --memory 4G", TOOL, "top", "--interval", "0.1")
    assert result.out.count("16384 MiB") == 4 and "LOST" not in result.out


def test_a_lost_card_is_shown_and_measured(amd):
    amd.tool("map", "-o", "/etc/slotgpu/slots.map")
    assert "LOST" not in amd.tool("top").out
    (amd.directory / f"fs/dev/dri/renderD{amd.gpus[2]['minor']}").unlink()
    assert re.findall(r"GPU (\d).*LOST: (.*)", amd.tool("top").out) == [("2", "its device file is missing")]
    assert re.findall(r'^slotgpu_gpu_lost{gpu="([^"]*).* 1$', amd.tool("usage", "--prometheus").out, re.M) == amd.pci(2)
    (amd.etc / "slots.map").unlink()
    assert re.findall(r"GPU (\d).*in this container", amd.tool("top").out) == ["2"]
    assert amd.tool("usage", "--prometheus").out.count("\nslotgpu_gpu_lost") == 3


@pytest.mark.needs("terminal")
def test_it_graphs_sorts_resizes_and_quits(nvidia, terminal):
    ask(started(nvidia.start_job("0 --job large --memory 4G", *ALLOCATOR)), 3000)
    nvidia.start_job("0 --job busy", "cu-client", "burn", "--seconds", "100")
    terminal.start("LC_ALL=C.UTF-8")
    terminal.shows(r"sorted by use.*GPU 0[^\n]*2 jobs.*busy[^\n]*[▁-█]{3}.*large[^\n]*___[^\n]*/4096.*GPU 3")
    terminal.shows(r"\x1b\[36m(\x1b\[\d+m)*GPU 0", "-e")
    terminal.tmux("send-keys", "s")
    terminal.shows(r"sorted by memory.*large.*busy")
    terminal.tmux("send-keys", "r")
    terminal.shows(r"reversed.*busy.*large")
    terminal.tmux("resize-window", "-x", "60", "-y", "6")
    terminal.shows(r"USE +MIB/CAP.*GPU 0.*\(3 more\)")
    terminal.tmux("send-keys", "End")
    terminal.shows(r"PID[^\n]*\nGPU 1.*GPU 3")
    terminal.tmux("resize-window", "-x", "2", "-y", "2")
    terminal.tmux("resize-window", "-x", "160", "-y", "30")
    terminal.shows(r"HISTORY {20}.*SLOT.*GPU 0")
    terminal.tmux("send-keys", "q")
    terminal.shows(r"^\s*status 0")


@pytest.mark.needs("terminal")
def test_it_keeps_to_ascii_and_to_no_colour_when_asked(nvidia, terminal):
    nvidia.start_job("0 --job é", "cu-client", "burn", "--seconds", "100")
    terminal.start("LC_ALL=C", "NO_COLOR=1")
    screen = terminal.shows(r"\?\?[^\n]*[.:=+*#-]{3} ", "-e")
    assert screen.isascii() and not re.search(r"\x1b\[3[0-7]m", screen)
