"""`make install` and `make uninstall`, and the installed programs."""
import gzip
import os
import re
import shutil

import pytest
from installing import check_main_job, check_other_libraries, make, make_installable, run
from marks import EXHAUSTIVE
from simnode import PROGRAMS, MAIN, ROOT

pytestmark = pytest.mark.needs("packaging")


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@pytest.fixture
def prefix(tmp_path):
    make("install", f"prefix={tmp_path}/prefix")
    return tmp_path / "prefix"


def test_a_staged_install_stays_inside_destdir_and_uninstall_takes_it_back(tmp_path):
    root = tmp_path / "a stage"
    settings = f"DESTDIR={root}", "prefix=/opt/gpu"
    umask = os.umask(0o077)
    try:
        make("install", *settings)
    finally:
        os.umask(umask)
    assert [path.name for path in root.iterdir()] == ["opt"]
    assert files_in(root / "opt/gpu") >= {
        "bin/slotgpu", "etc/logrotate.d/slotgpu", "lib/tmpfiles.d/slotgpu.conf",
        "lib/systemd/system/slotgpu-collect.timer", "share/bash-completion/completions/slotgpu",
        "share/man/man1/slotgpu.1", "share/man/man5/slots.map.5", "share/man/man5/slotgpu.conf.5",
        "share/man/man7/libslotgpu.7", "share/slotgpu/slots.map", "share/slotgpu/htcondor/gpus.cpf",
        "share/slotgpu/prometheus/slotgpu.rules.yml", "share/doc/slotgpu/docs/install.md",
        *(f"lib/slotgpu/{name}" for name in ("libslotgpu.so", "slotgpu-wrapper", "slotgpu-prolog", "htcondor.conf"))}
    assert {path.stat().st_mode & 0o777 for path in root.rglob("*")} == {0o644, 0o755}
    service = (root / "opt/gpu/lib/systemd/system/slotgpu-collect.service").read_text()
    assert "ExecStart=/opt/gpu/bin/slotgpu collect" in service

    for _ in range(2):
        make("uninstall", *settings)
        assert not files_in(root) and not list(root.rglob("*slotgpu*"))


def test_a_rule_that_the_site_changed_outlives_install_and_uninstall(prefix):
    rule = prefix / "etc/logrotate.d/slotgpu"
    rule.write_text("# ours\n")
    assert "kept" in make("install", f"prefix={prefix}").out
    make("uninstall", f"prefix={prefix}")
    assert rule.read_text() == "# ours\n"


@pytest.mark.parametrize("wrong", ["relative", "/a b", "/a:b"])
def test_a_prefix_that_ld_preload_cannot_hold_is_refused(tmp_path, wrong):
    assert "prefix must be" in make("install", f"DESTDIR={tmp_path}/", f"prefix={wrong}", status=2).err
    assert not list(tmp_path.iterdir())


def test_a_running_job_keeps_its_library_through_install_and_uninstall(host, prefix):
    library = prefix / "lib/slotgpu/libslotgpu.so"
    look = f"grep -c '{library}$' /proc/self/maps"
    job = host.start(prefix / "bin/slotgpu", "run", "--gpus", "none", "--", "sh", "-c",
                     f"{look}; read go; grep -c '{library} (deleted)' /proc/$$/maps; {look}")
    mappings = job.stdout.readline()
    make("install", f"prefix={prefix}")
    assert f"kept {library}" in make("uninstall", f"prefix={prefix}").out
    assert job.communicate("go\n") == (2 * mappings, "") and int(mappings) > 0
    make("uninstall", f"prefix={prefix}")
    assert not library.exists()


def test_a_jobs_own_libraries_do_not_reach_the_programs_that_start_it(host, prefix):
    for name in ("jansson.so.4 yajl.so.2 elf.so.1 Zydis.so.4.0 zstd.so.1 lz4.so.1 z.so.1 ncursesw.so.6 "
                 "tinfo.so.6 zip.so.4 crypto.so.3").split():
        (host.etc / f"lib{name}").write_text("The loader cannot use this.\n" * 9)
    env = {"LD_LIBRARY_PATH": host.etc}
    tool, report = prefix / "bin/slotgpu", host.etc / "report"
    for command in ((tool, "run", "--gpus", "none", "--report", report, "--", "true"),
                    (prefix / "lib/slotgpu/slotgpu-wrapper", "true"), (prefix / "lib/slotgpu/slotgpu-prolog",)):
        assert host.run(*command, env=env).err == ""
    assert '"gpus"' in report.read_text()
    assert "libelf.so.1" in host.run(tool, "inspect", "/bin/sh", env=env, status=127).err


def test_a_moved_prefix_works_through_a_link_and_names_its_real_files(nvidia, prefix):
    moved = prefix.rename(nvidia.directory / "moved")
    link = nvidia.etc / "gpu"
    link.symlink_to(moved / "bin/slotgpu")
    for arguments in ["--help"], ["--version"], [], ["rnu"], ["run", "--help"], ["list", "--jsno"]:
        assert nvidia.run(link, *arguments, status=None) == nvidia.run(MAIN, *arguments, status=None)
    drop_in = nvidia.run("gpu", "condor", "config", env={"PATH": f"{nvidia.etc}:/usr/bin"}).out
    assert set(re.findall(rf"{moved}/([\w./-]+)", drop_in)) == {
        "bin/slotgpu", *(f"lib/slotgpu/{name}" for name in ("libslotgpu.so", "slotgpu-wrapper", "htcondor.conf"))}
    assert f"TaskProlog={moved}/lib/slotgpu/slotgpu-prolog" in nvidia.run(link, "slurm", "config").lines
    assert "the hooks work in" in nvidia.run(link, "doctor").out


def test_run_works_without_the_second_program_and_the_rest_say_what_is_missing(host, prefix):
    tool, main = prefix / "bin/slotgpu", prefix / "lib/slotgpu/slotgpu-main"
    main.chmod(0o644)
    assert f"cannot run {main}: Permission denied" in host.run(tool, "list", status=1).messages[0]
    main.unlink()
    assert "cannot find slotgpu-main" in host.run(tool, "list", status=1).messages[0]
    host.run(tool, "run", "--gpus", "none", "true")


def test_the_installed_command_finds_its_libraries(host, prefix):
    tool, history = prefix / "bin/slotgpu", host.etc / "usage.jsonl.gz"
    check_other_libraries(host, tool)
    host.job("none --job old", "true")
    history.write_bytes(gzip.compress(host.tool("usage", "--json").out.encode()))
    assert host.run(tool, "usage", "--json", history).json["job"] == "old"


def clone(target):
    """With the changes that are not yet committed, and nothing that git ignores."""
    run("git", "clone", "-q", ROOT, target)
    changed = run("git", "diff", "-z", "--no-renames", "--name-only", "HEAD", cwd=ROOT).out
    changed += run("git", "ls-files", "-z", "--others", "--exclude-standard", cwd=ROOT).out
    for name in filter(None, changed.split("\0")):
        (target / name).unlink(missing_ok=True)
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    return target


def test_a_build_from_a_clone_installs_and_runs_the_main_job(make_machine, tmp_path):
    machine = make_installable(make_machine(amd=4))
    source = clone(tmp_path / "clone")
    if not EXHAUSTIVE:  # compiling it all again takes a minute
        shutil.copytree(PROGRAMS.parent / "obj", source / "build/obj", copy_function=shutil.copy)
    run("make", "-s", "-j2", cwd=source)
    run("make", "-s", "install", "VERSION=91.2.3", f"DESTDIR={machine.path('')}", cwd=source)
    shutil.rmtree(source)
    assert machine.run("slotgpu", "--version").lines == ["slotgpu 91.2.3"]
    check_main_job(machine, "/usr/local/lib/slotgpu/libslotgpu.so")
