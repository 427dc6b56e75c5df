"""The guard on NVIDIA's real runtime, linked into programs and libraries."""
import functools
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from binaries import compile_c, section_of
from diagnosis import doctor
from marks import each_value_once
from simnode import CUDART, TESTS, python

pytestmark = pytest.mark.needs("cuda", "cudart")

RANGE = "this job has 2 GPUs, numbered 0 to 1"
REFUSED, FOLDED = "101 101 0 101 on 0", "0 0 0 0 on 1"
CALLS = ["cudaSetDevice(3)", "cudaDeviceGetAttribute(3)", "cudaMemcpyPeer(3)"]
DT_SONAME = 14
KINDS = {"pie": ["-fPIE", "-pie"], "fixed": ["-fno-pie", "-no-pie"], "library": ["-fPIC", "-shared"]}


def renamed(library, directory):
    """A copy whose SONAME lacks its first three letters."""
    start, dynamic = section_of(library, ".dynamic")
    data, copy = bytearray(library.read_bytes()), directory / library.name[3:]
    for number, (tag, value) in enumerate(struct.iter_unpack("qQ", dynamic)):
        if tag == DT_SONAME:
            struct.pack_into("qQ", data, start + 16 * number, tag, value + 3)
    copy.write_bytes(data)
    return copy


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    directory = tmp_path_factory.mktemp("static")

    def runtime(version):
        if version != 11:
            return [CUDART[version].with_name("libcudart_static.a")]
        # Its wheel has no archive. Under another name, the shared one is a library that exports a runtime.
        return [renamed(CUDART[11], directory), f"-Wl,-rpath,{directory},--allow-shlib-undefined"]

    @functools.cache
    def built(kind, version=13, *flags):
        output = directory / re.sub(r"\W", "", f"{kind}{version}{flags}")
        if kind == "loader":
            return compile_c(output, (TESTS / "static/loader.c").read_text())
        return compile_c(output, (TESTS / "static/user.c").read_text(), *KINDS[kind], *flags, *runtime(version))

    return built


def command(build, kind, version=13, *flags):
    return [*([build("loader")] if kind == "library" else []), build(kind, version, *flags)]


def calls(result):
    return [line.split(":")[0] for line in result.messages]


@each_value_once
@pytest.mark.parametrize("way", ["call", "constructor"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", CUDART)
def test_each_policy_holds_from_the_first_call(nvidia, build, version, kind, way):
    def run(guard, **options):
        return nvidia.job(f"3,1 --guard {guard} --job {guard}", *command(build, kind, version), env={"USE_WAY": way},
                          **options)

    explained, folded, aborted = run("error"), run("fold"), run("abort", status=128 + signal.SIGABRT)
    assert (explained.lines, calls(explained)) == ([REFUSED], CALLS)
    assert explained.messages[0] == f"cudaSetDevice(3): {RANGE}; pick one of those or request more GPUs"
    assert folded.lines == [FOLDED] and "using GPU 1 instead" in folded.messages[0]
    assert (aborted.out, calls(aborted)) == ("", CALLS[:1])
    record = nvidia.record("error")
    assert (record["guarded_calls"], record["unguarded_runtime"], record["degraded"]) == (3, None, False)


@pytest.mark.parametrize("way", ["call", "destructor"])
def test_a_valid_index_is_as_without_slotgpu(nvidia, build, way):
    env = {"USE_WAY": way, "USE_DEVICE": 1}
    assert nvidia.job("3,1 --guard abort", build("pie"), env=env) == nvidia.run(build("pie"), env=env)


def test_an_observed_program_sees_no_change(nvidia, build):
    nvidia.policy("mode = observe\nguard = fold")
    assert nvidia.job("3,1", build("pie")) == nvidia.run(build("pie"))
    record = nvidia.record()
    assert record["guarded_calls"] == 1 and record["first_message"].startswith(CALLS[0])


def test_every_call_of_racing_threads_is_caught(nvidia, build):
    result = nvidia.job("3,1 --guard fold", build("pie"), env={"USE_WAY": "threads"})
    assert (result.lines, calls(result), nvidia.record()["guarded_calls"]) == (["0 failed"], CALLS[:1], 400)


def test_several_copies_come_and_go(nvidia, build):
    old, new = build("library", 12), build("library", 13)
    steps = [old, new, "mappings", *["close", new] * 3, "close", build("library", 11), "mappings"]
    result = nvidia.job("3,1 --guard fold", build("loader"), *steps)
    assert result.lines == [FOLDED] * 2 + ["2 mappings"] + [FOLDED] * 4 + ["2 mappings"]


def test_any_number_of_shared_runtimes_are_guarded(nvidia):
    copies = [str(shutil.copy(CUDART[13], nvidia.directory / f"copy{number}.so")) for number in range(4)]
    assert nvidia.job("3,1 --guard fold", *python(f"""
        from gpuapi import *
        show([ctypes.CDLL(path).cudaSetDevice(3) for path in {copies}])
    """)).json == [0] * 4
    assert nvidia.record()["guarded_calls"] == 4


@pytest.mark.parametrize("start", [
    "exec 3<program; rm program; exec /proc/self/fd/3",
    "exec 3<program; mv other program; exec /proc/self/fd/3",
    "/lib64/ld-linux-x86-64.so.2 ./program",
], ids=["deleted", "replaced", "given-to-ld.so"])
def test_the_file_that_runs_is_found(nvidia, build, start):
    shutil.copy(build("pie", 13), nvidia.directory / "program")
    shutil.copy(build("pie", 12), nvidia.directory / "other")
    assert nvidia.job("3,1 --guard fold", "sh", "-c", start).lines == [FOLDED]


def with_unknown_prologue(program, output):
    """cudaSetDevice begins with another encoding of the same instructions."""
    dump = subprocess.check_output(["objdump", "-F", "--disassemble=cudaSetDevice", program], text=True)
    offset, data = int(re.search(r"<cudaSetDevice> \(File Offset: (\w+)\):", dump)[1], 16), program.read_bytes()
    assert data[offset:offset + 4] == b"\x55\x48\x89\xe5"
    Path(shutil.copy(program, output)).write_bytes(data[:offset] + b"\x55\x48\x8b\xec" + data[offset + 4:])
    return output


@pytest.mark.parametrize("version, kind, options", [(12, "pie", ""), (13, "library", "--trace=/dev/null")])
def test_a_stripped_runtime_is_left_alone_and_doctor_says_so(nvidia, build, version, kind, options):
    result = nvidia.job(f"3,1 --job a {options}", *command(build, kind, version, "-s"))
    record = nvidia.record()
    assert (result.lines, calls(result)) == ([REFUSED], ["cuDeviceGetAttribute(3)"])  # that one reaches the driver
    assert (record["unguarded_runtime"], record["degraded"]) == (True, False)
    assert [note["id"] for note in doctor(nvidia, "--job", "a").notes] == ["job-unguarded"]


def test_a_stripped_copy_in_the_place_of_a_guarded_one_is_recorded(nvidia, build):
    nvidia.job("3,1", build("loader"), build("library"), "close", build("library", 13, "-s"), env={"USE_DEVICE": 0})
    assert nvidia.record()["unguarded_runtime"]


def test_an_unknown_prologue_is_left_alone_and_recorded(nvidia, build):
    result = nvidia.job("3,1", with_unknown_prologue(build("pie"), nvidia.directory / "program"))
    assert (result.lines, calls(result), nvidia.record()["unguarded_runtime"]) == ([REFUSED], CALLS[1:], True)


@pytest.mark.parametrize("flags, way", [(["-s"], "never"), (["-s", "-Wl,-soname,libcublas.so.12"], "call")],
                         ids=["unused", "in-cublas"])
def test_a_stripped_runtime_that_gets_no_index_of_the_programs_is_not_recorded(nvidia, build, flags, way):
    steps = [build("library", 13, *flags), build("library", 12)]
    nvidia.job("3,1", build("loader"), *steps, env={"USE_WAY": way, "USE_DEVICE": 0})
    assert nvidia.record()["unguarded_runtime"] is None
