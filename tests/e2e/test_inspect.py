"""slotgpu inspect: kinds of file, libraries, glibc, APIs, and files that are damaged or large."""
import os
import pty
import shutil
import subprocess
import zlib

import pytest
from binaries import (SANITIZER_OPTIONS, bundle, compile_c, damaged_copies, fatbin, inspect, library, program,
                      section_of, with_section)
from simnode import PROGRAMS, ROOT, TOOL, clean_environment


def test_plain_program(host):
    program(host.directory / "main")
    assert host.tool("inspect", "main").lines == [
        "main: program for x86_64", "  GPU APIs     none", "  glibc        2.34 or later", "  CPU          any x86-64",
        "  Runs here    yes", "               CPU: yes", "               libraries: yes"]


def test_file_is_not_run(host):
    source = '#include <stdio.h>\n__attribute__((constructor)) void f(void) { fopen("ran", "w"); } int main() {}'
    assert inspect(host, program(host.directory / "main", source=source))["runs"] == "yes"
    assert not (host.directory / "ran").exists()


@pytest.mark.parametrize("flags, kind", [
    (["-no-pie"], "program"), (["-static-pie"], "program"), (["-c"], "object file"), (["-shared"], "library")])
def test_kinds_of_elf(host, flags, kind):
    assert inspect(host, program(host.directory / "file", *flags))["kind"] == kind


@pytest.mark.parametrize("content, kind, note", [
    (b"#! /usr/bin/env python3\r\nimport torch\r\n", "script", "a script for /usr/bin/env python3, so"),
    (b"\xef\xbb\xbf#!/bin/sh\n", "script", "a script for /bin/sh, so"), (b"", "other", "an empty file"),
    (b"#!/bin/sh\recho\r", "script", "a script for /bin/sh, so"),
    (b"echo\n", "other", "not an ELF file"), (b"!<arch>\n", "other", "an archive")])
def test_other_files_get_a_note_and_no_requirement(host, content, kind, note):
    (host.directory / "job").write_bytes(content)
    report = inspect(host, "job")
    assert report["kind"] == kind and report["note"].startswith(note) and "runs" not in report
    assert host.tool("inspect", "--requirements", "job").lines == [f"# job: {report['note']}."]


def test_unreadable_files_fail_and_the_others_are_still_read(host):
    os.mkfifo(host.directory / "pipe")
    result = host.tool("inspect", "absent", "pipe", "/bin/ls", status=1)
    assert result.messages == ["absent: No such file or directory", "pipe: not a regular file"]
    assert result.lines[0] == "/bin/ls: program for x86_64"
    assert host.tool("inspect", "--requirements", "etc", status=1).messages == ["etc: a directory, not a file"]


@pytest.mark.parametrize("words", [[], ["--json", "--requirements", "/bin/ls"], ["--jsno", "/bin/ls"],
                                   ["--gpu", "sm_90", "--requirements", "/bin/ls"]])
def test_wrong_calls(host, words):
    result = host.tool("inspect", *words, status=2)
    assert len(result.messages) == 1 and not result.out


def test_other_machine(host):
    path = library(host.directory / "liba.so", "-nostdlib")
    path.write_bytes(path.read_bytes()[:18] + bytes([183]) + path.read_bytes()[19:])
    report = inspect(host, path)
    assert (report["machine"], report["cpu"], report["runs"]) == ("aarch64", None, "no")
    assert host.tool("inspect", "--requirements", path).lines == [
        'requirements = ($(requirements:true)) && TARGET.Arch == "aarch64"']


def test_glibc_is_the_newest_that_any_part_needs(host):
    source = "#include <stdlib.h>\nint f(void) { return %s; }"
    newer = library(host.directory / "libnewer.so", source=source % "arc4random()")
    older = library(host.directory / "libolder.so", newer, "-Wl,-rpath,$ORIGIN", source=source % "rand()")
    report = inspect(host, older)
    assert [part["glibc"] for part in report["parts"]] == ["2.2.5", "2.36"] and report["glibc"] == "2.36"
    assert "2.36 or later with this node's libnewer.so" in host.tool("inspect", older).out


def test_missing_library_is_named_and_the_variable_finds_it(host):
    main = program(host.directory / "main", library(host.directory / "lib/liba.so"))
    report = inspect(host, main)
    assert (report["runs"], report["problems"]) == ("no", [f"{main} needs liba.so, which is not found"])
    assert inspect(host, main, env={"LD_LIBRARY_PATH": host.directory / "lib"})["runs"] == "yes"


def test_apis_of_a_program_and_its_libraries(host):
    stubs = [library(host.directory / name) for name in ("libOpenCL.so.1", "libcudart-d0da41ae.so.11.0")]
    helper = library(host.directory / "libhelper.so", *stubs, "-Wl,-rpath,$ORIGIN")
    main = program(host.directory / "main", helper, "-Wl,-rpath,$ORIGIN", source="""
        #include <dlfcn.h>
        int main(void) { return !dlopen("libnvidia-ml.so.1", 1) + !dlopen("libcudadebugger.so", 1); }""")
    assert [part["apis"] for part in inspect(host, main)["parts"][:2]] == [
        {"nvml": "named"}, {"opencl": "linked", "cuda_runtime": "linked"}]


def test_progress_shows_only_on_a_terminal(host):
    path = library(host.directory / "libbig.so", source='__asm__(".text; .fill 3000000, 8, 0x841f0f; ret");')
    ours, theirs = pty.openpty()
    subprocess.run([TOOL, "inspect", path], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    *steps, wiped, _ = shown.decode().split("\r")[1:]
    percents = [int(step.removeprefix("reading libbig.so (file 1 of 3)").rstrip("%")) for step in steps]
    assert len(percents) > 10 and percents == sorted(percents) and wiped.isspace()
    assert host.tool("inspect", path).err == ""


@pytest.mark.parametrize("section, content, flaw", [
    (".nv_fatbin", fatbin("sm_90")[:-8], "runs past the section's end"),
    (".nv_fatbin", fatbin("sm_90") + b"junk" * 4, "at byte 88 of .nv_fatbin is in no known format"),
    (".nv_fatbin", fatbin("sm_0"), "names no real GPU"),
    (".hip_fatbin", bundle("gfx90a")[:4000], "has an entry that runs past its end"),
    (".hip_fatbin", bundle('gfx90a"||true'), "names no real GPU"),
    (".hip_fatbin", b"CCOB\1\0\1\0" + b"junk" * 9, "cannot be decompressed"),
    (".hip_fatbin", b"CCOB\4\0\1\0" + b"junk" * 9, "does not know (version 4, method 1)")], ids=range(7))
def test_damaged_gpu_code_is_an_error(host, section, content, flaw):
    path = with_section(host.directory / "liba.so", section, content)
    result = host.tool("inspect", "--requirements", path, status=1)
    assert flaw in result.messages[0] and not result.out


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """The tool, with its ELF code rebuilt so that a stray read ends it."""
    build = tmp_path_factory.mktemp("sanitized")
    shutil.copytree(PROGRAMS.parent / "obj", build / "obj", ignore=shutil.ignore_patterns("elf", "inspect"))
    subprocess.run(["make", "-s", "-C", ROOT, f"BUILD={build}", build / "slotgpu", "CC=gcc",
                    "CFLAGS=-w -fsanitize=address,undefined -fno-sanitize-recover=all"],
                   env=clean_environment(), check=True)
    return build / "slotgpu"


def reports_on(host, tool, paths):
    paths = list(paths)
    reports = host.run(tool, "inspect", "--json", *paths, status=1, env=SANITIZER_OPTIONS).json["files"]
    assert len(reports) == len(paths)
    assert all(report["note"].startswith(f"{report['path']}: ") for report in reports if report["kind"] == "error")
    return reports


@pytest.fixture
def small(host):
    return compile_c(host.directory / "small", """
        __attribute__((target_clones("avx2", "default"))) float f(float x) { return x * x; }
        int main(int count) { return f(count); }""", "-s", "-nostdlib", "-w", "-lgcc", "-Wl,-e,main",
                     "-Wl,-z,noseparate-code,-z,norelro,-z,x86-64-v2")


def test_every_truncation_is_an_error(host, sanitized, small):
    whole = small.read_bytes()
    sizes = [*range(4, len(whole), 37), len(whole) - 1]
    for size in sizes:
        (host.directory / str(size)).write_bytes(whole[:size])
    assert all("damaged: " in report["note"] for report in reports_on(host, sanitized, map(str, sizes)))


def test_damaged_files_never_crash(host, sanitized, small):
    reports = reports_on(host, sanitized, damaged_copies(small, host.directory / "damaged", 700))
    assert {"error", "program"} <= {report["kind"] for report in reports}


@pytest.mark.parametrize("section, content", [
    (".nv_fatbin", fatbin("sm_80", "compute_90a") * 2), (".hip_fatbin", bundle("gfx90a:xnack+", "gfx11-generic")),
    (".hip_fatbin", b"CCOB\1\0\0\0\0\x10\0\0" + bytes(8) + zlib.compress(bundle("gfx90a"), 0))], ids=range(3))
def test_damaged_gpu_code_never_crashes(host, sanitized, section, content):
    path = with_section(host.directory / "liba.so", section, content)
    start, _ = section_of(path, section)
    copies = list(damaged_copies(path, host.directory / "damaged", 200, start, start + 160))
    result = host.run(sanitized, "inspect", "--requirements", *copies, status=1, env=SANITIZER_OPTIONS)
    assert len(result.messages) + result.out.count("TARGET.Arch") == len(copies)
