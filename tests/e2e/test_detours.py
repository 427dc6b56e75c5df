"""Wrapping a static runtime's code changes only what is fully understood, on every C library and processor."""
import shutil
import subprocess

import pytest
from binaries import damaged_copies, library, program, section_of
from platforms import COMPILERS, HOST, on_platforms
from simnode import TESTS

FOLD = {"SLOTGPU_GUARD": "fold"}
LIBRARY = ("-shared", "-fPIC")


def build(output, name, *flags, platform=HOST):
    subprocess.run([*COMPILERS[platform.compiler].split(), "-std=gnu11", "-O1", *flags, "-o", output,
                    TESTS / f"static/{name}.c", "-ldl", "-lrt"], check=True)
    return output


def folded(bare):
    """The stand-in's first three functions can be wrapped. The next is not CUDA's, and the last two are unsafe."""
    assert [line.split()[0] for line in bare.lines] == ["3"] * 6
    return ["1" + line[1:] for line in bare.lines[:3]] + bare.lines[3:]


@on_platforms()
def test_known_prologues_are_wrapped_and_the_rest_run_as_before(host, platform):
    bare, ours = platform.both(host, build(host.directory / "standin", "standin", platform=platform), env=FOLD)
    assert ours.lines == folded(bare)


@on_platforms()
def test_a_library_that_loads_with_the_program_is_wrapped(host, platform):
    plugin = build(host.directory / "standin.so", "standin", *LIBRARY, platform=platform)
    loader = build(host.directory / "loader", "loader", "-Wl,--no-as-needed", plugin, platform=platform)
    bare, ours = platform.both(host, loader, plugin, env=FOLD)
    assert ours.lines == folded(bare)


@on_platforms("musl")
def test_a_library_is_wrapped_each_time_that_it_loads(host, platform):
    plugin = build(host.directory / "standin.so", "standin", *LIBRARY, platform=platform)
    loader = build(host.directory / "loader", "loader", platform=platform)
    assert platform.run(host, loader, plugin, "close", plugin, preloads=[platform.shim], env=FOLD).lines == 2 * folded(
        platform.run(host, loader, plugin))


@pytest.fixture(scope="module")
def loader(tmp_path_factory):
    return build(tmp_path_factory.mktemp("detours") / "loader", "loader")


@pytest.mark.needs("bystanders")
@pytest.mark.parametrize("flags", ["-fuse-ld=lld", "-Wl,-z,noseparate-code", "-Wl,-Ttext-segment=0x7000000",
                                   "-Wl,--hash-style=sysv,--build-id=none"])
def test_any_layout_of_a_library_will_do(host, loader, flags):
    bare, ours = HOST.both(host, loader, build(host.directory / "standin.so", "standin", *LIBRARY, flags), env=FOLD)
    assert ours.lines == folded(bare)


def test_a_library_that_may_be_running_already_is_left_alone(host, loader):
    plugin = build(host.directory / "standin.so", "standin", *LIBRARY, "-nostartfiles")
    announced = library(host.directory / "libnext.so", source="void use(void) {}")
    bare, ours = HOST.both(host, loader, plugin, announced, plugin, env=FOLD)
    assert ours == bare


# The loader tells an auditor of a library between mapping it and running anything.
REPLACER = """
    #include <link.h>
    #include <stdio.h>
    #include <string.h>
    unsigned la_version(unsigned version) { return version; }
    unsigned la_objopen(struct link_map *map, long list, uintptr_t *cookie)
    {
        if (strstr(map->l_name, "standin.so"))
            rename("other.so", "standin.so");
        return 0;
    }
"""


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_file_that_has_taken_the_librarys_name_is_not_believed(host, loader, build_id):
    plugin = build(host.directory / "standin.so", "standin", *LIBRARY, f"-Wl,--build-id={build_id}")
    other = build(host.directory / "other.so", "standin", *LIBRARY, f"-Wl,--build-id={build_id}", "-DSWAPPED")
    bare = HOST.run(host, loader, plugin)
    env = {"LD_AUDIT": library(host.directory / "replacer.so", source=REPLACER), **FOLD}
    assert HOST.run(host, loader, plugin, preloads=[HOST.shim], env=env) == bare and not other.exists()


def test_damage_to_what_the_loader_never_reads_does_no_harm(host, loader):
    plugin = build(host.directory / "standin.so", "standin", *LIBRARY)
    start, _ = section_of(plugin, ".symtab")
    copies = list(damaged_copies(plugin, host.directory / "damaged", 150, start))
    copies.append(shutil.copy(plugin, host.directory / "cut.so"))
    subprocess.run(["truncate", "-s", str(start + 100), copies[-1]], check=True)
    bare, ours = HOST.both(host, loader, *copies)
    assert ours.lines == bare.lines and len(bare.lines) == 6 * len(copies)


# Linux 6.3 can deny a process writable code, as SELinux and systemd's MemoryDenyWriteExecute do.
DENIER = """
    #include <sys/prctl.h>
    #include <unistd.h>
    int main(int count, char **words) { return prctl(65, 1, 0, 0, 0) ? 77 : execv(words[1], words + 1); }
"""


def test_a_program_whose_code_may_not_be_written_runs_as_before(host):
    command = program(host.directory / "denier", source=DENIER), build(host.directory / "standin", "standin")
    bare, ours = HOST.both(host, *command, env=FOLD, status=None)
    if bare.status == 77:
        pytest.skip("needs Linux 6.3")
    assert ours == bare and len(bare.lines) == 6


@pytest.mark.needs("bystanders")
def test_another_program_with_aligned_variables_has_no_file_opened(host):
    aligned = program(host.directory / "aligned", source="""
        _Thread_local char page[4096] __attribute__((aligned(4096)));
        int main(void) { return page[0]; }
    """)
    traces = [host.job("none", "strace", "-e", "trace=open,openat", path).err for path in (aligned, "true")]
    assert traces[0] == traces[1] and "libc.so" in traces[0]
