"""Tiny wheels and environments, for the tests of `slotgpu inspect`."""
import functools
import struct
import tempfile
import zipfile
from pathlib import Path

from binaries import library

SITE = "lib/python3.11/site-packages"


@functools.cache
def elf(name, *needs, code=b"", rpath=None, source="", flags=()):
    """A library's bytes. It has that CUDA or HIP code, and links libraries of those names."""
    with tempfile.TemporaryDirectory() as folder:
        for need in needs:
            Path(folder, need).write_bytes(elf(need))
        if code:
            Path(folder, "code").write_bytes(code)
            section = ".hip_fatbin" if code.startswith(b"__CLANG") else ".nv_fatbin"
            source += f'\n__asm__(".section {section}, \\"a\\"; .incbin \\"{folder}/code\\"; .text");'
        return library(Path(folder, "out", name), *(Path(folder, need) for need in needs), "-nostdlib", *flags,
                       *[f"-Wl,-rpath,{rpath}"] * bool(rpath), source=source).read_bytes()


def module(name, *needs, source="", **options):
    return elf(f"{name}.so", *needs, source=f"void PyInit_{name}(void) {{}}\n{source}", **options)


def for_aarch64(data):
    return data[:18] + struct.pack("<H", 183) + data[20:]


def package(name, files, *requires):
    """The files with pip's records of them."""
    info = f"{name.replace('-', '_')}-1.0.dist-info"
    return {**files, f"{info}/WHEEL": "Wheel-Version: 1.0\n",
            f"{info}/METADATA": f"Name: {name}\n" + "".join(f"Requires-Dist: {need}\n" for need in requires),
            f"{info}/RECORD": "".join(f"{path},,\r\n" for path in files)}


def wheel(directory, files, name="demo-1.0-cp311-cp311-linux_x86_64.whl", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(directory / name, "w", method) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return directory / name


def write_all(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def venv(directory, *packages):
    write_all(directory, {"pyvenv.cfg": "home = /usr/bin\ninclude-system-site-packages = false\n"})
    for files in packages:
        write_all(directory / SITE, files)
    return directory


def ask(host, path, *cards, **options):
    """The report, with each verdict as (answer, reason) under "cpu", "libraries" or its card's name."""
    result = host.tool("inspect", "--json", *(f"--gpu={card}" for card in cards), path, status=None, **options)
    report, = result.json["files"]
    assert result.status == (report["kind"] == "error" or report["runs"] == "no"), result
    return report | {verdict["architecture"] or verdict["about"]: (verdict["runs"], verdict["reason"])
                     for verdict in report.get("verdicts", [])}
