"""What the guard costs a program with a static CUDA runtime. docs/benchmarks.md has the methods."""
import re

from binaries import program
from cost import IN_MEMORY, SIMULATOR, helper, time_row
from report import as_later_process
from simnode import CUDART, SHIM

ARCHIVE = CUDART[13].with_name("libcudart_static.a")
CALLS = 1000

SELECTOR = f"""
    int cudaSetDevice(int device);
    __attribute__((noipa)) void select_often(void) {{ for (int i = 0; i < {CALLS}; i++) cudaSetDevice(0); }}
    int main(int count, char **words) {{ if (count > 1 && !cudaSetDevice(0)) select_often(); }}
"""


def with_functions(node, count):
    """A program with that many more functions, whose names are as long as C++ makes them."""
    names = (f"_ZN{number}{'name' * 20}" for number in range(count))
    source = node.directory / "functions.s"
    source.write_text("".join(f".type {name}, @function\n{name}: ret\n" for name in names))
    return program(node.directory / f"selector{count}", "-O2", "-Wa,--noexecstack", source, ARCHIVE, source=SELECTOR)


def measure(report):
    report.heading("Added to a program with a static CUDA runtime")
    node = report.node("cudart")
    timer, small = helper(node, "alternate"), with_functions(node, 0)
    bare, total = (int(re.search(r"Collected : (\d+)", node.job(
        "0", *as_later_process(preload), "valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null",
        "--toggle-collect=select_often", small, "select").err)[1]) // CALLS
        for preload in (SIMULATOR, f"{SHIM} {SIMULATOR}"))
    report.row("cudaSetDevice", f"{total - bare:+} on {bare} instructions")
    for label, path in (("a start", small), ("a start, with 500,000 more functions", with_functions(node, 500000))):
        result = node.job("0", *as_later_process(""), timer, 100, 1, "", SHIM, path, env=IN_MEMORY)
        time_row(report, label, result, None)
