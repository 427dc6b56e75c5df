"""slotgpu inspect: embedded GPU code, checked against the vendors' tools and what their runtimes then do."""
import hashlib
import os
import re
import shutil
import struct
import subprocess
import zlib

import pytest
from binaries import bundle, fatbin, inspect, library, program, section_of, with_section
from simnode import CACHE, PROGRAMS, TOOL

CUDA = CACHE / "cudart/13/nvidia/cu13"
BUNDLER = "clang-offload-bundler-19"
SOURCE = """
    __global__ void kernel() {}
    int main() { kernel<<<1, 1>>>(); return API(GetLastError)() || API(DeviceSynchronize)(); }
"""


def compiled(directory, name, source, *commands):
    """The vendors' compilers take seconds for each program, so what they make is kept in the cache."""
    kept = CACHE / "compiled" / hashlib.sha256(repr((source, commands)).encode()).hexdigest()
    if not kept.exists():
        (directory / name).write_text(source)
        for command in commands:
            subprocess.run(command, cwd=directory, check=True)
        kept.parent.mkdir(exist_ok=True)
        shutil.copy(directory / "main", kept.with_suffix(f".{os.getpid()}")).rename(kept)
    return shutil.copy(kept, directory / "main")


def nvcc(directory, *flags):
    return compiled(directory, "main.cu", "#define API(name) cuda##name" + SOURCE,
                    [CUDA / "bin/nvcc", "main.cu", "-o", "main", f"-L{CUDA}/lib", *flags])


def hip(directory, *targets):
    return compiled(directory, "main.hip", "#include <hip/hip_runtime.h>\n#define API(name) hip##name" + SOURCE,
                    ["clang++-15", "--rocm-path=/usr", "-nogpulib", "-O1", "-c", "main.hip",
                     *(f"--offload-arch={target}" for target in targets)],
                    ["gcc", "main.o", "-o", "main", "-lamdhip64"])


def on_gpus(report):
    return [(verdict["runs"], verdict["reason"]) for verdict in report["verdicts"] if verdict["about"] == "gpu"]


@pytest.mark.needs("cudart", "cuobjdump")
def test_cuda_targets_are_cuobjdumps(host):
    path = nvcc(host.directory, "-gencode=arch=compute_75,code=[sm_86,compute_75]",
                "-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_100f,code=compute_100f")
    listing = host.run(CACHE / "cuobjdump/nvidia/cu13/bin/cuobjdump", "-lelf", "-lptx", path).out
    report = inspect(host, path)
    targets = report["parts"][0]["targets"]
    assert targets == {"cuda": ["sm_86", "sm_90a"], "ptx": ["compute_75", "compute_100f"], "lto": [], "amd": []}
    assert set(re.findall(r"(sm_\w+)\.cubin", listing)) == set(targets["cuda"])
    assert {f"compute_{number}" for number in re.findall(r"sm_(\w+)\.ptx", listing)} == set(targets["ptx"])
    assert report["parts"][0]["apis"] == {"cuda_runtime": "built_in", "cuda_driver": "named"}
    assert report["cpu"]["required"] == []


@pytest.mark.needs("cudart")
@pytest.mark.parametrize("flags, runs, reason", [
    (["-gencode=arch=compute_90,code=sm_90", "-Xfatbin=-compress-all", "--compress-mode=speed"], "yes",
     "it runs the code for sm_90"),
    (["-gencode=arch=compute_80,code=sm_80"], "no", "main has no code for sm_90; build it with nvcc -arch=sm_90"),
    (["-arch=sm_80", "-Xfatbin=-compress-all"], "yes", "the driver compiles the PTX for compute_80 at the first start"),
    (["-arch=sm_80", "-rdc=true"], "yes", "the driver compiles the PTX for compute_80 at the first start"),
    (["-arch=sm_100"], "no", "main has no code for sm_90; build it with nvcc -arch=sm_90")])
def test_cuda_verdict_is_what_the_driver_does(make_node, flags, runs, reason):
    node = make_node(nvidia=1)
    report = inspect(node, nvcc(node.directory, *flags))
    assert on_gpus(report) == [(runs, reason)] and report["cuda_version"] == 13000
    node.run("./main", status=int(runs == "no"))


@pytest.mark.needs("hip5")
@pytest.mark.parametrize("targets, runs, reason", [
    (["gfx906", "gfx90a:xnack-", "gfx1030"], "yes", "it runs the code for gfx90a:xnack-"),
    (["gfx908"], "no", "main has no code for gfx90a; build it with hipcc --offload-arch=gfx90a"),
    (["gfx90a:xnack+"], "no", "the code for gfx90a:xnack+ needs XNACK on; try HSA_XNACK=1")])
def test_hip_verdict_is_what_the_runtime_does(make_node, targets, runs, reason):
    node = make_node(amd=1)
    report = inspect(node, hip(node.directory, *targets))
    assert report["parts"][0]["targets"]["amd"] == targets and report["parts"][0]["apis"] == {"hip": "linked"}
    assert on_gpus(report) == [(runs, reason)]
    assert (node.run("./main", status=None).status == 0) == (runs == "yes")


def compressed(plain, version):
    packed, digest = zlib.compress(plain), hashlib.md5(plain).digest()[:8]
    sizes = {1: struct.pack("<I", len(plain)), 2: struct.pack("<II", 24 + len(packed), len(plain)),
             3: struct.pack("<QQ", 32 + len(packed), len(plain))}
    return b"CCOB" + struct.pack("<HH", version, 0) + sizes[version] + digest + packed


@pytest.mark.needs("hip5", "bundler")
def test_compressed_bundles_of_every_version(host):
    """The real bundler writes version 2 with zstd, and reads versions 1 and 2 with zlib."""
    (host.directory / "code").write_bytes(section_of(PROGRAMS / "hip5/hip-client", ".hip_fatbin")[1] * 40)
    host.run(BUNDLER, "-type=bc", "-compress", "-targets=hipv4-amdgcn-amd-amdhsa--gfx942:sramecc+", "-input=code",
             "-output=real")
    modules = [compressed(bundle("gfx900"), 1), (host.directory / "real").read_bytes(), compressed(bundle("gfx906"), 2),
               compressed(bundle("gfx11-generic"), 3), bundle("gfx1030")]
    assert modules[1].startswith(b"CCOB\2\0\1\0")
    for module, target in zip(modules, ["gfx900", "gfx942:sramecc+", "gfx906"]):
        (host.directory / "one").write_bytes(module)
        assert host.run(BUNDLER, "-type=bc", "-list", "-input=one").lines == [f"hipv4-amdgcn-amd-amdhsa--{target}"]
    path = with_section(host.directory / "liba.so", ".hip_fatbin", b"".join(module + bytes(5000) for module in modules))
    assert inspect(host, path)["parts"][0]["targets"]["amd"] == [
        "gfx900", "gfx906", "gfx942:sramecc+", "gfx1030", "gfx11-generic"]


def verdicts_on(node, section, contents, **options):
    """On the node's first GPU, for a library with each content."""
    paths = [with_section(node.directory / f"lib{i}.so", section, content) for i, content in enumerate(contents)]
    reports = node.tool("inspect", "--json", *paths, status=None, **options).json["files"]
    return [on_gpus(report)[0] for report in reports]


def test_cuda_rules(make_node):
    """The card is sm_90, with a driver for CUDA 13.2."""
    cases = {
        fatbin("sm_90a"): ("yes", "it runs the code for sm_90a"),
        fatbin("sm_90", "compute_75"): ("yes", "it runs the code for sm_90"),
        fatbin("sm_89", "sm_91", "compute_80a", "compute_86f"): (
            "no", "lib2.so has no code for sm_90; build it with nvcc -arch=sm_90"),
        fatbin("compute_80", ptx_version=(9, 2)): (
            "yes", "the driver compiles the PTX for compute_80 at the first start"),
        fatbin("compute_80", ptx_version=(9, 3)): (
            "no", "the PTX for compute_80 needs a driver for CUDA 13.3, and this one is for 13.2"),
        fatbin("sm_90", "compute_90", ptx_version=(9, 3)): ("yes", "it runs the code for sm_90"),
        fatbin("sm_90", "compute_90", ptx_version=(10, 0)): (
            "no", "the file needs a driver for CUDA 14, and this one is for 13.2"),
        fatbin("sm_90") * 2 + fatbin("sm_80"): (
            "partly", "it runs the code for sm_90, but 1 of the 3 GPU modules in lib7.so have no code for it"),
    }
    assert verdicts_on(make_node(nvidia=1), ".nv_fatbin", cases) == list(cases.values())


def test_amd_rules(make_node):
    """The card is gfx90a, which no generic target covers, until it is told to be a gfx1030."""
    node, contents = make_node(amd=1), [bundle(name) for name in ("gfx9-generic", "gfx10-3-generic", "amdgcnspirv")]
    assert [runs for runs, _ in verdicts_on(node, ".hip_fatbin", contents)] == ["no", "no", "unclear"]
    assert verdicts_on(node, ".hip_fatbin", contents, env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})[1] == (
        "yes", "HIP 6.4 or later runs the code for gfx10-3-generic")


def test_only_the_slots_gpus_are_judged(make_node):
    node = make_node(amd=1, nvidia=1)
    path = with_section(node.directory / "liba.so", ".nv_fatbin", fatbin("sm_90"))
    assert inspect(node, path)["runs"] == "partly"
    amd, nvidia = node.pci(0, 1)
    assert node.job(amd, TOOL, "inspect", path, status=1).lines[-2:] == [
        "               libraries: yes", "               GPU 0 (gfx90a): no, the GPU code is for NVIDIA cards"]
    assert "  Runs here    yes" in node.job(nvidia, TOOL, "inspect", path).lines


def test_no_gpu(make_node):
    node = make_node()
    report = inspect(node, with_section(node.directory / "liba.so", ".nv_fatbin", fatbin("sm_90")))
    assert on_gpus(report) == [("no", "this node has no GPU")]


def test_libraries_decide_only_for_a_file_with_no_gpu_code(make_node):
    node = make_node(nvidia=1)
    old = with_section(node.directory / "libold.so", ".nv_fatbin", fatbin("sm_70"))
    new = with_section(node.directory / "libnew.so", ".nv_fatbin", fatbin("sm_90"))
    assert [inspect(node, program(node.directory / "main", *needs, "-Wl,-rpath,$ORIGIN"))["runs"]
            for needs in ([old], [old, new], [new])] == ["no", "partly", "yes"]


def test_api_without_code(make_node):
    node = make_node(amd=1, nvidia=1)
    main = program(node.directory / "main", library(node.directory / "libcudart.so.12"), "-Wl,-rpath,$ORIGIN")
    assert [runs for runs, _ in on_gpus(inspect(node, main))] == ["no", "unclear"]
