"""The hardware kit, unpacked and run on the simulated node."""
import re
import shutil
import subprocess

import platforms
import pytest
from marks import timed
from simnode import CACHE, PROGRAMS, ROOT

pytestmark = pytest.mark.needs("sim", "glibc217", "old_libelf", "old_libzip", "cudart", "hip5", "hip6", "hip7",
                               "kit")

TARBALL = PROGRAMS.parent / "gpu-kit.tar.gz"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    platforms.make(PROGRAMS / "kit", "-C", ROOT, f"BUILD={PROGRAMS.parent}", TARBALL)
    directory = tmp_path_factory.mktemp("kit")
    subprocess.run(["tar", "-C", directory, "-xf", TARBALL], check=True)
    return directory / "gpu-kit"


def run(node, kit, *arguments, status=0, **options):
    """Returns the report."""
    result = node.run(kit / "run", *arguments, status=None, **options)
    assert result.status == status, (cases(result.out, "FAIL"), result.err)
    return (node.directory / "gpu-report.txt").read_text()


def cases(report, verdict):
    return re.findall(rf"^  {verdict} +(.*)", report, re.M)


def answering_utilisation(node, answer):
    """A prefix for a command whose nvidia-smi gives that by running `answer`, as the simulator has none."""
    path = node.directory / "standin/nvidia-smi"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\ncase "$*" in *utilization*) {answer} ;; *) {CACHE}/nvml/bin/nvidia-smi "$@" ;; esac\n')
    path.chmod(0o755)
    return "sh", "-c", f'PATH={path.parent}:$PATH exec "$0" "$@"'


def test_it_is_small_and_needs_only_an_old_libc_and_the_vendors_runtime(kit):
    assert TARBALL.stat().st_size < 20e6
    files = [*kit.glob("bin/*"), kit / "lib/slotgpu/libslotgpu.so"]
    headers = subprocess.check_output(["objdump", "-p", *files], text=True)
    assert {name.split(".")[0] for name in re.findall(r"NEEDED +(\S+)", headers)} <= {
        "libc", "libdl", "libpthread", "librt", "ld-linux-x86-64", "libamdhip64"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 17


@timed
def test_every_check_runs_on_one_nvidia_card_whatever_the_callers_environment(make_node, kit, tmp_path):
    for name in ("allocators", "simnode"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the caller has a module of this name')")
    node = make_node(nvidia=2)
    report = run(node, kit, "--quick", env={"PYTHONPATH": tmp_path, "CUDA_VISIBLE_DEVICES": 1, "SLOTGPU_MEMORY": "1G"})
    assert "on a SIMULATED node" in report.splitlines()[0] and "on hardware" not in report.lower()
    assert re.findall(r"^(\S+), at \d+ s", report, re.M) == [
        line.split()[0] for line in node.run(kit / "run", "--list").lines]
    assert len(cases(report, "ok")) >= 49 and len(cases(report, "note")) >= 49 and "did not finish" not in report
    assert "a pipeline: needs two or more cards of one model" in cases(report, "skip")
    assert f"---- /proc/driver/nvidia/gpus/{node.pci(1)[0]}/information\nModel:" in report
    assert not node.truths(0), "the caller was not given this card"


@timed
def test_the_checks_that_differ_on_amd_run_on_two_of_its_cards(make_node, kit):
    report = run(make_node(amd=2, hip=6), kit, "--quick", "waiting", "unnamed", "allocator", "view", "card-size")
    assert len(cases(report, "ok")) >= 13 and any(case.startswith("a pipeline: true") for case in cases(report, "note"))
    assert "/topology/nodes/2/properties\ncpu_cores_count 0\n" in report


def test_a_cap_that_does_not_hold_fails_each_case(nvidia, kit, tmp_path):
    broken = shutil.copytree(kit, tmp_path / "broken")
    (broken / "bin/slotgpu").write_text(f'#!/bin/bash\nexec {kit}/bin/slotgpu "${{@/#4096M/9G}}"\n')
    report = run(nvidia, broken, "allocator-caps", status=1)
    assert cases(report, "ok") == [] and len(cases(report, "FAIL")) >= 13
    assert all("20 blocks of 256 MiB" in case for case in cases(report, "FAIL"))


@timed
def test_a_record_that_the_driver_contradicts_fails(nvidia, kit):
    result = nvidia.run(*answering_utilisation(nvidia, "echo 5"), kit / "run", "driver-busy-time", status=1)
    case, = cases(result.out, "FAIL")
    assert case.startswith("at 50%: the driver 5.0% in ")


def test_on_a_card_with_little_free_it_takes_no_managed_memory_and_passes_nothing(make_node, kit):
    node = make_node(nvidia=1)
    holder = node.start("cu-client", "alloc", 12 << 10, "--hold", 60, env={"RIG_JOB": "holder"})
    assert holder.stdout.readline() == "ok\n"
    assert cases(run(node, kit, "allocator-caps", status=77), "skip") == ["all: needs 6 GiB of free memory on the card"]
    assert node.truth()["peak_mib"] < 100


@timed
def test_a_case_that_hangs_ends_at_the_time_limit_and_what_is_left_fails(make_node, kit):
    node = make_node(nvidia=1)
    result = node.run(*answering_utilisation(node, "sleep 100"), kit / "run", "--time-limit", 8, "driver-busy", "guard",
                      status=1)
    hung, left = cases(result.out, "FAIL")
    assert hung.startswith("at 50%: no answer in ") and left == "all: not run, as the time limit has passed"


def test_with_no_usable_card_the_report_still_has_the_drivers_files(nvidia, kit):
    report = run(nvidia, kit, env={"CUDA_VISIBLE_DEVICES": ""}, status=1)
    assert cases(report, "FAIL")[0].startswith("cards: none that CUDA or HIP can use") and cases(report, "ok") == []
    assert "---- /proc/driver/nvidia/version\nNVRM" in report


@pytest.mark.parametrize("has_headers", [True, False], ids=["from the tree", "from the kit, for want of headers"])
def test_make_test_gpu_works_offline(host, nvidia, kit, tmp_path, has_headers):
    shutil.copy(TARBALL, tmp_path)
    settings = [f"BUILD={PROGRAMS.parent}"] if has_headers else [f"BUILD={tmp_path}", "CPPFLAGS=-nostdinc"]
    # The node can write only to /tmp and to the directory that it starts in.
    result = host.run("env", "-C", PROGRAMS.parent, *nvidia.prefix(), "make", "-C", ROOT, "test-gpu", "CHECKS=guard",
                      *settings)
    assert len(cases(result.out, "ok")) == 4 and ("lacks the headers" in result.out) != has_headers
