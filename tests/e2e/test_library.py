"""The built library as the loader sees it. One missing import would stop every process of a job."""
import re
import subprocess

import pytest
from platforms import PLATFORMS, SYSROOTS, on_platforms
from simnode import SHIM, TESTS

EXPORTS = {"dlsym", "__gmon_start__", "__asan_default_options", *"""
    execl execle execlp execv execve execveat execvp execvpe fexecve posix_spawn posix_spawnp popen system wordexp
    chroot setns unshare""".split()}
IMPORTS = set(re.sub("#.*", "", (TESTS / "bystanders/imports.txt").read_text()).split())
WEAK_IMPORTS = {"_r_debug", "__register_atfork"}

each_build = on_platforms(*set(PLATFORMS) - {"host", "aarch64"})


def read(path, *options):
    return subprocess.check_output(["readelf", "-W", *options, path], text=True)


def symbols(path):
    """The names that are exported, imported, and weakly imported."""
    found = {"defined": set(), "GLOBAL": set(), "WEAK": set()}
    for binding, section, name in re.findall(r"(GLOBAL|WEAK) +\w+ +(\w+) (\w+)", read(path, "--dyn-syms")):
        found[binding if section == "UND" else "defined"].add(name)
    return found.values()


@each_build
def test_its_exports_and_imports_are_those_on_the_lists(platform):
    exported, imported, weak = symbols(platform.shim)
    assert exported == EXPORTS
    assert "malloc" in imported
    assert imported - IMPORTS <= ({"__getauxval"} if platform.compiler == "aarch64" else set())  # for libgcc's atomics
    assert weak - WEAK_IMPORTS == set()


@each_build
def test_it_needs_only_a_libc_as_old_as_2_17(platform):
    assert re.findall(r"\((?:NEEDED|RPATH|RUNPATH)\).*\[(.*)\]", read(platform.shim, "-d")) == ["libc.so.6"]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", read(platform.shim, "-V")))) <= 17
    assert re.search(r"GNU_STACK .* RW +0", read(platform.shim, "-l"))


@pytest.mark.needs("glibc217", "bystanders")
@pytest.mark.parametrize("libc", [SYSROOTS[217] / "lib64/libc.so.6", "/usr/lib/x86_64-linux-musl/libc.so"],
                         ids=["glibc2.17", "musl"])
def test_every_import_on_the_list_exists(libc):
    exported, _, _ = symbols(libc)
    assert IMPORTS - exported == set()


@on_platforms()
def test_every_import_is_found_and_the_job_is_recorded(host, platform):
    result = platform.run(host, "innocent", "probe", preloads=[platform.shim],
                          env={"LD_BIND_NOW": 1, "SLOTGPU_JOB": "anywhere"})
    assert (result.err, host.record()["job"]) == ("", "anywhere")


@pytest.mark.needs("bystanders")
def test_a_program_without_a_gpu_asks_the_kernel_for_nothing_but_the_library(host):
    marker = {"SLOTGPU_MARKER": host.job("none", "printenv", "SLOTGPU_MARKER").out.strip()}

    def calls(*preload):
        trace = host.run("strace", "-f", "-E", f"LD_PRELOAD={' '.join(map(str, preload))}", "true", env=marker).err
        return re.findall(r"^(?!mmap|munmap|mprotect|brk|getpid|uname)\w+\(.*", trace, re.M)

    bare, shimmed = calls(), calls(SHIM)
    first = next(number for number, line in enumerate(shimmed) if SHIM.name in line and line.startswith("open"))
    last = next(number for number in range(first, len(shimmed)) if shimmed[number].startswith("close("))
    assert [line.split("(")[0] for line in shimmed[:first] + shimmed[last + 1:]] == [
        line.split("(")[0] for line in bare]


def test_a_program_without_a_gpu_opens_nothing_and_starts_no_thread(host):
    # Only built-in commands count: a shell's descriptors change while it starts a pipeline.
    look = "cd /proc/$$; echo fd/*; set -- task/*; echo $#; grep -c ledger maps; true"
    assert host.job("none", "sh", "-c", f"sh -c '{look}'") == host.run("sh", "-c", look)
