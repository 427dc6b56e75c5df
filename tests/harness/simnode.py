"""Drives the simulated node for the tests and the benchmarks."""
import collections
import contextlib
import csv
import fcntl
import json
import os
import re
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
PROGRAMS = Path(os.environ.get("RIG_BUILD", ROOT / "build/tests"))
CACHE = Path(os.environ.get("RIG_CACHE")
             or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slotgpu-sim")
TOOL = PROGRAMS.parent / "slotgpu"
MAIN = PROGRAMS.parent / "slotgpu-main"  # what TOOL executes for every command but `run`
SHIM = PROGRAMS.parent / "libslotgpu.so"
PYTHON = "/usr/bin/python3"
MIB = 1 << 20
GIB = 1 << 30
TIMEOUT = int(os.environ.get("RIG_TIMEOUT", 120))


@dataclass(frozen=True)
class Stack:
    """A client program, and what it needs."""
    vendor: str
    client: str
    parts: tuple
    hip: int = 5


STACKS = {
    "hip5": Stack("amd", "hip-client", ("hip5",), 5),
    "hip6": Stack("amd", "hip-client", ("hip5", "hip6"), 6),
    "hip7": Stack("amd", "hip-client", ("hip5", "hip7"), 7),
    "cudart": Stack("nvidia", "cuda-client", ("cuda", "cudart")),
    "driver": Stack("nvidia", "cu-client", ("cuda",)),
}
CUDART = {
    11: CACHE / "cudart/11/nvidia/cuda_runtime/lib/libcudart.so.11.0",
    12: CACHE / "cudart/12/nvidia/cuda_runtime/lib/libcudart.so.12",
    13: CACHE / "cudart/13/nvidia/cu13/lib/libcudart.so.13",
}
POCL = {"POCL_DEVICES": "pthread pthread pthread", "OCL_ICD_VENDORS": "pocl.icd"}
STANDIN_OPENCL = {"OCL_ICD_VENDORS": PROGRAMS / "lib/libstandin-opencl.so"}
STANDIN_MIG = {"LD_LIBRARY_PATH": PROGRAMS / "mig"}


def objects_of(*patterns):
    """The compiled form of those sources. The build directory may also hold objects whose sources are gone."""
    return [PROGRAMS.parent / "obj" / source.relative_to(ROOT).with_suffix(".o")
            for pattern in patterns for source in ROOT.glob(pattern)]


def why_missing(part):
    """None if `tests/sim/setup` got the part."""
    if (CACHE / part / ".complete").exists():
        return None
    reason = CACHE / f"{part}.missing"
    return reason.read_text().strip() if reason.exists() else f"run tests/sim/setup {part}"


def clean_environment(extra=None):
    """The tests may themselves run inside somebody's batch job."""
    env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    env.update(RIG_BUILD=PROGRAMS, RIG_CACHE=CACHE, PYTHONPATH=TESTS / "harness")
    return {name: str(value) for name, value in {**env, **(extra or {})}.items()}


def python(source, interpreter=PYTHON):
    """The command that runs the source. It can import gpuapi."""
    return [interpreter, "-c", textwrap.dedent(source)]


def listed(output):
    """The addresses from a client's `list`."""
    assert "count " in output, output
    return re.findall(r"^\d+ (\S+) \d+$", output, re.M)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def messages(self):
        prefix = "slotgpu: "
        return [line[len(prefix):] for line in self.err.splitlines() if line.startswith(prefix)]

    @property
    def listed(self):
        """The addresses from a client's `list`."""
        assert any(line.startswith("count ") for line in self.lines), self
        return [line.split()[1] for line in self.lines if line[0].isdigit()]

    @property
    def figures(self):
        """The "name number" pairs of the last line."""
        words = self.lines[-1].split()
        return dict(zip(words[::2], map(float, words[1::2])))

    @property
    def json(self):
        return json.loads(self.out)


def finish(process, status=0):
    """Waits for a process from `start`. A status of None accepts any."""
    try:
        out, err = process.communicate(timeout=TIMEOUT)
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, 9)  # its children too, which might never end
            process.kill()
    result = Result(process.returncode, out, err)
    assert status in (None, result.status), f"{process.args} gave {result}"
    return result


def lower_priority(session, niceness):
    """With the kernel's autogroups, a process's own niceness counts only within its session."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PGRP, session, niceness)
        Path(f"/proc/{session}/autogroup").write_text(str(niceness))


class Host:
    """This machine as it is, with the state, the map and the policy in a directory of their own."""

    defaults = {}
    niceness = 0

    def __init__(self, directory):
        self.directory = Path(directory)
        self.etc = self.directory / "etc"
        self.state = self.directory / "run/slotgpu"
        self.started = []
        self.env = dict(self.defaults, SLOTGPU_HISTORY=self.directory / "usage.jsonl")
        self.prepare()

    def prepare(self):
        self.etc.mkdir(parents=True)
        self.state.parent.mkdir()
        self.env.update(SLOTGPU_STATE_DIR=self.state, SLOTGPU_MAP=self.etc / "slots.map",
                        TMPDIR=self.directory, POCL_CACHE_DIR=self.directory / "pocl")

    def prefix(self, bare=False):
        return ["env", f"LD_PRELOAD={SHIM}"] if bare else []

    def policy(self, text):
        (self.etc / "slotgpu.conf").write_text(textwrap.dedent(text))
        self.env["SLOTGPU_CONFIG"] = self.etc / "slotgpu.conf"

    def map(self, text):
        (self.etc / "slots.map").write_text(textwrap.dedent(text))

    def start(self, *command, env=None, **where):
        """`bare=True` preloads the shim without `slotgpu run`."""
        process = subprocess.Popen(
            [str(word) for word in (*self.prefix(**where), *command)], cwd=self.directory, text=True,
            env=clean_environment({**self.env, **(env or {})}), start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if self.niceness:
            lower_priority(process.pid, self.niceness)
        self.started.append(process)
        return process

    def run(self, *command, status=0, **options):
        return finish(self.start(*command, **options), status)

    def tool(self, *arguments, **options):
        return self.run(TOOL, *arguments, **options)

    def start_job(self, slot, *command, **options):
        """`slot` is a list of GPUs, which more options of `run` may follow."""
        return self.start(TOOL, "run", "--gpus", *slot.split(), "--", *command, **options)

    def job(self, slot, *command, status=0, **options):
        return finish(self.start_job(slot, *command, **options), status)

    def records(self):
        return [json.loads(line) for line in self.tool("usage", "--json").lines]

    def record(self, job=None):
        found = [record for record in self.records() if job in (None, record["job"])]
        assert len(found) == 1, found
        return found[0]

    def close(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, 9)
                process.communicate()


class Node(Host):
    """A simulated node. `gpus` is its true table, in PCI order."""

    shared = None  # a directory for what all nodes can reuse; by default the parent of each

    def __init__(self, directory, amd=0, nvidia=0, hip=5, slow=1):
        self.counts, self.hip, self.slow = (amd, nvidia), hip, slow
        super().__init__(directory)
        with open(self.directory / "gpus.tsv") as table:
            self.gpus = sorted(csv.DictReader(table, delimiter="\t"), key=lambda gpu: gpu["pci"])

    @classmethod
    def for_stack(cls, directory, stack, count=4, slow=1):
        return cls(directory, hip=stack.hip, slow=slow, **{stack.vendor: count})

    def prepare(self):
        shared = self.shared or self.directory.parent
        self.env["AMD_COMGR_CACHE_DIR"] = shared / "comgr"  # HIP compiles its own kernels, and release 7 can keep them

        # Making a node takes far longer than copying one.
        template = shared / "template-{}-{}".format(*self.counts)
        with open(f"{template}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not template.exists():
                subprocess.run([TESTS / "sim/mknode", template, *map(str, self.counts)], check=True)
        subprocess.run(["cp", "-aT", template, self.directory], check=True)

    def prefix(self, bare=False, user=None, without=()):
        words = [TESTS / "sim/node", "--state", self.directory, "--hip", self.hip, "--slow", self.slow]
        words += ["--preload", SHIM] if bare else []
        words += ["--user", user] if user else []
        return words + [word for path in without for word in ("--without", path)] + ["--"]

    def policy(self, text):
        (self.etc / "slotgpu.conf").write_text(textwrap.dedent(text))

    def pci(self, *numbers):
        return [self.gpus[number]["pci"] for number in numbers]

    def uuid(self, number):
        return self.gpus[number]["uuid"]

    def records_from_outside(self):
        """Quicker than from inside, for a moment's snapshot."""
        lines = subprocess.check_output([TOOL, "usage", "--json"], env=clean_environment(
            {"SLOTGPU_STATE_DIR": self.state, "TMPDIR": self.directory})).splitlines()
        return [json.loads(line) for line in lines]

    def truths(self, number=0):
        """What the simulated driver saw on one GPU, by the RIG_JOB of the processes."""
        table = subprocess.check_output([PROGRAMS / "libexec/truth"], env={"RIG_STATE": self.directory}, text=True)
        rows = collections.defaultdict(lambda: collections.defaultdict(float))
        for row in csv.DictReader(table.splitlines(), delimiter="\t"):
            if row.pop("pci") == self.gpus[number]["pci"]:
                rows[row.pop("job")].update((column, float(row[column])) for column in row)
        return rows

    def truth(self, job="-", number=0):
        return self.truths(number)[job]
