"""How long `slotgpu inspect` takes on a library of 1 GB and on a large environment, and how much memory."""
import os
import subprocess
import time

from binaries import library, section_of
from simnode import CACHE, TOOL, clean_environment

SIZE, MOST_SECONDS, MOST_SECONDS_FOR_ALL, MOST_MB = 10**9, 10, 30, 200


def all_code(directory):
    """The worst case: every byte must be decoded. glibc's code has every kind of instruction."""
    _, code = section_of("/lib/x86_64-linux-gnu/libc.so.6", ".text")
    (directory / "code").write_bytes(code)
    return library(directory / "libcode.so", source=(
        f'__asm__(".text; .rept {SIZE // len(code) + 1}; .incbin \\"{directory}/code\\"; .endr");'))


def row(report, label, path, most_seconds=MOST_SECONDS):
    command = [TOOL, "inspect", "--gpu", "sm_90", path]
    size = int(subprocess.check_output(["du", "-sb", path]).split()[0])
    subprocess.run(command, stdout=subprocess.DEVNULL)  # fills the cache
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=clean_environment())
    _, status, usage = os.wait4(process.pid, 0)
    seconds, megabytes = time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6
    report.row(label, f"{size / 1e9:.2f} GB in {seconds:4.1f} s and {megabytes:3.0f} MB",
               os.WIFEXITED(status) and seconds < most_seconds and megabytes < MOST_MB)


def measure(report):
    report.heading(f"Inspecting a library (target: under {MOST_SECONDS} s and {MOST_MB} MB; "
                   f"an environment: {MOST_SECONDS_FOR_ALL} s)")
    path = all_code(report.host().directory)
    row(report, "all x86-64 code", path)
    path.unlink()
    for path in CACHE.glob("frameworks/lib/*/site-packages/torch/lib/libtorch_cuda.so"):
        row(report, "libtorch_cuda.so and all its libraries", path)
        row(report, "the venv with PyTorch, JAX and CuPy", CACHE / "frameworks", MOST_SECONDS_FOR_ALL)
