"""slotgpu inspect on wheels that are damaged or too large, and what it leaves behind."""
import os
import signal
import struct
import time
import zipfile

import pytest
from simnode import TIMEOUT, TOOL
from wheels import ask, elf, module, package, wheel


@pytest.fixture
def scratch(host):
    """Each test ends with nothing left in TMPDIR."""
    host.env["TMPDIR"] = path = host.directory / "scratch"
    path.mkdir()
    yield path
    assert not list(path.iterdir())


def good():
    return package("demo", {"demo/_ext.so": module("_ext")})


def refusal(host, path, *prefix):
    result = host.run(*prefix, TOOL, "inspect", path.name, status=1)
    assert not result.out and len(result.messages) == 1, result
    return result.messages[0].removeprefix(f"{path.name}: ")


def claim_size(path, size):
    """Changes the unpacked size of each entry in the archive's table."""
    first, *entries = path.read_bytes().split(b"PK\1\2")
    path.write_bytes(b"PK\1\2".join([first, *(entry[:20] + struct.pack("<I", size) + entry[24:] for entry in entries)]))
    return path


def test_a_wheel_is_known_by_its_name_or_its_files(host, scratch):
    assert [ask(host, wheel(host.directory, good(), name))["runs"] for name in ("a.WHL", "download")] == ["yes"] * 2
    assert host.tool("inspect", wheel(host.directory, {"a": "b"}, "model.pt").name).lines == [
        "model.pt: not an ELF file, so nothing is known of its needs"]


def test_empty_cut_and_damaged_archives(host, scratch):
    path = wheel(host.directory, good(), method=zipfile.ZIP_STORED)
    whole = path.read_bytes()
    for content, message in [
            (b"", "an empty file, not a wheel"), (b"<html>404</html>" * 9, "cut short, damaged or no wheel at all"),
            (whole[:len(whole) // 2], "cut short, damaged"), (whole[:-1], "cut short, damaged"),
            (b"PK\5\6" + bytes(18), "an archive with no files"),
            (whole.replace(b"PyInit", b"PyUnit"), "demo/_ext.so: damaged: CRC error")]:
        path.write_bytes(content)
        assert refusal(host, path).startswith(message)
    assert ask(host, path)["kind"] == "error"


@pytest.mark.parametrize("name", ["../out", "a/../../../../../out", "a\\..\\out", "a-1.data/data/../out", "{}/out"])
def test_a_name_that_leaves_the_directory(host, scratch, name):
    name = name.format(scratch)
    assert refusal(host, wheel(host.directory, good() | {name: "x"})) == (
        f"not unpacked: the name '{name}' leads out of its directory")


def test_a_link_is_unpacked_as_a_file_as_pip_does(host, scratch):
    def link(name):
        entry = zipfile.ZipInfo(name)
        entry.external_attr = 0o120777 << 16
        return entry

    assert refusal(host, wheel(host.directory, {link("out"): str(scratch), "out/file": "x"})) == (
        "out/file: cannot be unpacked: Not a directory")
    files = {"a/_ext.so": module("_ext", "liba.so", rpath="$ORIGIN"), "a/liba.so.1": elf("liba.so"),
             link("a/liba.so"): "liba.so.1"}
    assert ask(host, wheel(host.directory, files))["problems"] == [
        "a/_ext.so needs liba.so, which cannot be loaded: a/liba.so is not an ELF file"]


def test_limits_on_size_and_ratio(host, scratch):
    def claiming(count, size):
        return refusal(host, claim_size(wheel(host.directory, {str(i): bytes(9000) for i in range(count)}), size))

    assert claiming(9, 4 * 10**9) == "not unpacked: it holds more than the limit of 32 GiB"
    assert claiming(1, 65 << 20).endswith("times its size, and the limit is 100 times")
    assert claiming(1, 10) == "0: damaged: it is longer than the archive says"
    assert claiming(1, 9001).startswith("0: damaged: ")


def test_limit_on_entries(host, scratch):
    """The same entry many times, as Python takes seconds to write so many."""
    path, count = wheel(host.directory, {"a": ""}), 200001
    whole = path.read_bytes()
    start = whole.index(b"PK\1\2")
    table = whole[start:-22] * count
    path.write_bytes(whole[:start] + table
                     + struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, len(table), start)
                     + struct.pack("<4sIQI", b"PK\6\7", 0, start + len(table), 1) + b"PK\5\6" + bytes(4) + b"\xff" * 12
                     + bytes(2))
    assert refusal(host, path) == "not unpacked: it has 200001 entries, and the limit is 200000"


def on_small_disk(scratch, size):
    return "bwrap", "--dev-bind", "/", "/", "--size", size, "--tmpfs", scratch


@pytest.mark.needs("sim")
def test_limit_on_folders(host, scratch):
    path = wheel(host.directory, {f"{i}/" + "a/" * 20 + "b": "" for i in range(1000)})
    assert refusal(host, path, *on_small_disk(scratch, 1 << 20)).endswith("not unpacked: the limit is 20000 folders")


@pytest.mark.needs("sim")
def test_too_little_room(host, scratch):
    path = wheel(host.directory, {"big": bytes(3 << 20)})
    assert refusal(host, path, *on_small_disk(scratch, 1 << 20)) == (
        f"not unpacked: it needs 3 MiB, and {scratch} has 1 MiB free; set TMPDIR to a directory with more room")
    assert refusal(host, path, "prlimit", "--fsize=9999") == "big: cannot be unpacked: File too large"
    assert refusal(host, path, "env", "TMPDIR=absent") == (
        "cannot unpack it in absent: No such file or directory; set TMPDIR to another directory")
    # Each of these takes a whole page.
    path = wheel(host.directory, {str(i): "x" for i in range(99)})
    assert refusal(host, path, *on_small_disk(scratch, 1 << 16)).endswith(
        "cannot be unpacked: No space left on device; set TMPDIR to a directory with more room")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing(host, scratch, number):
    """The reports are more than a pipe holds, so the command waits with a wheel unpacked."""
    path = wheel(host.directory, good())
    process = host.start("env", "--default-signal", TOOL, "inspect", *[path] * 2000)
    deadline = time.monotonic() + TIMEOUT
    while not list(scratch.iterdir()):
        assert time.monotonic() < deadline, "nothing was unpacked"
        time.sleep(0.001)
    os.killpg(process.pid, number)
    assert process.wait(TIMEOUT) == -number
    if number == signal.SIGKILL:
        process.communicate(timeout=TIMEOUT)  # the child that cleans up has the pipes too
