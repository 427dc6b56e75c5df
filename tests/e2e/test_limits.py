"""The sizes in docs/limits.md: they work, more is refused, and the cost grows in step."""
import hashlib
import re

import pytest
from simnode import MAIN, MIB, SHIM, Node, python

pytestmark = pytest.mark.needs("sim")

GPUS, SLOTS, PROCESSES = 256, 4096, 1024
MAP = "/etc/slotgpu/slots.map"


def address(number):
    return f"{number // 128:04x}:{number % 128 + 1:02x}:00.0"


def uuid(number):
    digits = hashlib.sha256(str(number).encode()).hexdigest()
    return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"


def listed(names):
    return ",".join(map(str, names))


class LargeNode(Node):
    """More GPUs than the simulated drivers serve. Only the kernel's files describe them, and no runtime sees them."""

    def __init__(self, directory, count, vendor="nvidia"):
        super().__init__(directory)
        self.count = count
        self.env["OCL_ICD_VENDORS"] = self.etc  # no platform, which would take long to load
        for number in range(count):
            for path, text in getattr(self, f"{vendor}_files")(number).items():
                (self.directory / "fs" / path).parent.mkdir(parents=True, exist_ok=True)
                (self.directory / "fs" / path).write_text(text)

    def nvidia_files(self, number):
        return {f"proc/driver/nvidia/gpus/{address(number)}/information":
                f"Model: \t NVIDIA H100 80GB HBM3\nGPU UUID: \t {uuid(number)}\n"
                f"Device Minor: \t {self.count - 1 - number}"}

    def amd_files(self, number):
        return {f"dev/dri/renderD{128 + number}": "",
                f"sys/devices/virtual/kfd/kfd/topology/nodes/{number}/properties":
                f"simd_count 416\nsimd_per_cu 4\ndomain {number // 128}\nlocation_id {number % 128 + 1 << 8}\n"
                f"drm_render_minor {128 + number}\nunique_id {int(uuid(number)[-12:], 16) << 16}"}

    def prefix(self, **where):
        return super().prefix(**where) + ["env", "-u", "LD_PRELOAD"]

    def instructions(self, *command, env=None):
        result = self.run("valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null",
                          "--child-silent-after-fork=yes", *command, env=env)
        return int(re.search(r"I\s+refs:\s+([\d,]+)", result.err)[1].replace(",", ""))

    def entry(self, **env):
        """What a job's first process takes. It must get a GPU."""
        return self.instructions("/lib64/ld-linux-x86-64.so.2", "--preload", SHIM, "/bin/sh", "-c",
                                 'case $SLOTGPU_MARKER in *+gpu=*) ;; *) exit 1; esac', env=env)


@pytest.fixture(scope="module")
def make_large(tmp_path_factory):
    return lambda count, vendor="nvidia": LargeNode(tmp_path_factory.mktemp("large"), count, vendor)


def test_a_job_can_have_256_gpus_and_one_of_4096_slots(make_large):
    node = make_large(GPUS)
    node.tool("map", "--divide", SLOTS // GPUS, "-o", MAP)
    assert node.tool("map", "--check", MAP).lines[-1] == f"ok: {SLOTS} slots"
    shown = "sh", "-c", "echo $CUDA_VISIBLE_DEVICES"
    assert node.tool("run", "--slot", f"slot{SLOTS}", "--export=uuids", *shown).lines == [uuid(GPUS - 1)]
    assert node.job(f"{GPUS - 1}-0 --job all", "busybox", *shown).lines == [listed(map(uuid, reversed(range(GPUS))))]
    assert [gpu["pci"] for gpu in node.record("all")["gpus"]] == [address(n) for n in reversed(range(GPUS))]


def test_more_is_refused_with_the_limit(make_large):
    node = make_large(GPUS + 1)
    assert "a slot has at most 256 GPUs" in node.job(f"0-{GPUS}", "true", status=125).err
    for options, cause in [("--slots 1", "a slot has at most 256 GPUs, not 257"),
                           ("--repeat 256", "more than 65536 slots"),
                           ("--slots 2 --repeat 30000", "a map too large to read")]:
        assert cause in node.tool("map", *options.split(), "-o", MAP, status=1).err
    assert not (node.etc / "slots.map").exists()
    for text, cause in [("".join(f"[slot s{n}]\n" for n in range(65537)), "map:65537: a map has at most 65536 slots"),
                        ("".join(f"[gpu {address(n)}]\n" for n in range(4097)), "describes at most 4096 GPUs"),
                        ("#" * 16 * MIB, "is too large: it must be under 16 MiB")]:
        node.map(text)
        assert cause in node.tool("run", "--slot", "s1", "--", "true", status=125).err


def costs_by_gpus(node):
    every = range(node.count)
    (node.directory / "found").write_text(f'DetectedGPUs="{listed(f"CUDA{n}" for n in every)}"\n' + "".join(
        f'CUDA{n}DeviceName="H100"\nCUDA{n}DevicePciBusId="{address(n)}"\n' for n in every))
    return {"map": node.instructions(MAIN, "map", "-o", MAP),
            "map --check": node.instructions(MAIN, "map", "--check", MAP),
            "map --from": node.instructions(MAIN, "map", "--from", "found"),
            "entry by address": node.entry(SLOTGPU_GPUS=listed(map(address, every))),
            "entry under HTCondor": node.entry(_CONDOR_AssignedGPUs=listed(uuid(n)[:12] for n in every)),
            "entry under Slurm": node.entry(SLURM_JOB_GPUS=listed(every))}


def costs_by_slots(node, amd, slots):
    costs = {"map": node.instructions(MAIN, "map", "--divide", slots // node.count, "-o", MAP),
             "map --check": node.instructions(MAIN, "map", "--check", MAP)}
    amd.map((node.etc / "slots.map").read_text().split("[gpu ")[0])
    amd.policy("amd_share = cu_mask")  # for which it reads every slot
    return {**costs, "entry": amd.entry(SLOTGPU_SLOT=f"slot{slots}")}


def assert_linear(quarter, whole):
    """Four times the size would take 16 times as much if the cost were quadratic."""
    growth = {name: round(whole[name] / quarter[name], 2) for name in whole}
    print(whole, growth)
    assert max(growth.values()) < 5


@pytest.mark.needs("valgrind")
@pytest.mark.skipif("asan" in SHIM.parts, reason="valgrind cannot run a sanitized build")
def test_the_cost_is_linear_in_the_gpus_and_in_the_slots(make_large):
    assert_linear(costs_by_gpus(make_large(GPUS // 4)), costs_by_gpus(make_large(GPUS)))
    nodes = make_large(8), make_large(8, "amd")
    assert_linear(costs_by_slots(*nodes, SLOTS // 4), costs_by_slots(*nodes, SLOTS))


def crowded(source):
    """One process holds the locks of the first 1023, which begin at a ledger's third byte."""
    return python(f"""
        import fcntl, glob, subprocess
        ledger = open(*glob.glob("/run/slotgpu/*.ledger"), "r+")
        fcntl.lockf(ledger, fcntl.LOCK_EX, {PROCESSES - 1}, 2)

        def hold(mib):
            holder = subprocess.Popen(["cu-client", "alloc", mib, "--hold", "600"], stdout=subprocess.PIPE, text=True)
            print(holder.stdout.readline(), end="", flush=True)
            return holder

        def end(*holders):
            for holder in holders:
                holder.kill()
                holder.wait()
        {source}""")


def test_the_1024th_process_is_as_any_other(nvidia):
    result = nvidia.job("0 --memory 2G", *crowded("end(hold('1500')); end(hold('1600'))"))
    record = nvidia.record()
    assert (result.lines, result.messages, record["degraded"]) == (["ok", "ok"], [], False)
    assert record["gpus"][0]["peak_memory_bytes"] == 1640 * MIB


def test_processes_past_the_limit_share_the_jobs_cap(nvidia):
    result = nvidia.job("0 --memory 2G", *crowded("end(*map(hold, ['1000', '1500', '800'])); end(hold('1900'))"))
    assert result.lines == ["ok", "2", "ok", "ok"] and nvidia.truth()["peak_mib"] <= 2048
    assert sum(f"the job has over {PROCESSES} GPU processes" in message for message in result.messages) == 2
    assert nvidia.record()["degraded"]


def test_a_process_past_the_limit_is_in_the_peak(nvidia):
    nvidia.job("0", *crowded("end(hold('1000'), hold('500'))"))
    assert nvidia.record()["gpus"][0]["peak_memory_bytes"] == 1580 * MIB
