"""`slotgpu doctor` on the three failures reported from SDSC Cosmos, with real HTCondor tools and real Apptainer."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from containers import apptainer, needs_image
from diagnosis import Diagnosis, after, doctor, library, set_target
from machine import BUILD, SLOTGPU, SYSTEM
from simnode import CACHE, MAIN, PROGRAMS, TOOL

SYSTEM_LIBRARIES = "usr/lib/x86_64-linux-gnu"
ROCM5 = (PROGRAMS / "hip5/hip-client", f"/{SYSTEM_LIBRARIES}/libamd_comgr.so.2")

pytestmark = pytest.mark.needs("old_libstdcxx")


# ---- 1. condor_gpu_discovery aborts ----

def discovery(release):
    return CACHE / f"condor{release}/libexec/condor/condor_gpu_discovery"


def with_condor(node, release, configuration=""):
    """The command that runs the rest with that HTCondor installed."""
    (node.directory / "condor_config").write_text(configuration)
    return ("sh", "-c", f'PATH={CACHE}/condor{release}/bin:$PATH CONDOR_CONFIG=$PWD/condor_config exec "$@"', "sh")


@pytest.mark.needs("condor24", "condor25")
def test_the_discovery_tool_that_aborts(make_node):
    node = make_node(amd=4, hip=6)
    assert node.run(discovery(24), "-extra", status=None).status != 0
    doctor(node, inside=with_condor(node, 24)).finding("condor-discovery-crash", discovery(24), "slotgpu condor config")

    replaced = "MACHINE_RESOURCE_INVENTORY_GPUs = /usr/bin/slotgpu condor inventory\n"
    doctor(node, inside=with_condor(node, 24, replaced)).is_clear()
    assert "GPU3" in node.run(discovery(25), "-extra").out
    doctor(node, inside=with_condor(node, 25)).is_clear()


@pytest.mark.needs("condor25")
def test_a_discovery_tool_that_does_not_know_this_hip(amd):
    assert amd.run(discovery(25), env={"OCL_ICD_VENDORS": "/tmp"}).lines == ["DetectedGPUs=0"]
    doctor(amd, inside=with_condor(amd, 25, "use feature : GPUs\n")).finding(
        "condor-discovery-no-hip", "libamdhip64.so.6", "libamdhip64.so.5")
    doctor(amd, inside=with_condor(amd, 25)).note("condor-discovery-no-hip")


# ---- Images ----

def make_image(root, *programs, glibc=Path("/")):
    """An image with what the programs need on this machine, the simulator, and that system's glibc."""
    libraries = root / SYSTEM_LIBRARIES
    for directory in (libraries, *(root / name for name in "bin dev etc lib64 var/tmp .singularity.d/env".split())):
        directory.mkdir(parents=True)
    needed = subprocess.check_output(["ldd", MAIN, "/bin/sh", *programs], text=True)
    for path in set(re.findall(r"=> (/\S+)", needed)) | {str(path) for path in programs if ".so" in str(path)}:
        shutil.copy(path, libraries)
    for name in ("c.so.6", "pthread.so.0", "dl.so.2", "rt.so.1", "m.so.6"):
        shutil.copy(glibc / SYSTEM_LIBRARIES / f"lib{name}", libraries)
    shutil.copy(glibc / SYSTEM_LIBRARIES / "ld-linux-x86-64.so.2", root / "lib64")
    shutil.copy("/bin/sh", root / "bin")
    shutil.copy(PROGRAMS / "lib/libgpusim.so", libraries)
    for name, text in ("passwd", ""), ("group", ""), ("ld.so.preload", "libgpusim.so\n"):
        (root / "etc" / name).write_text(text)
    (root / ".singularity.d/env/90-environment.sh").write_text("export RIG_STATE=/run/gpusim\n")
    (root / ".singularity.d/env/99-base.sh").write_text(
        "export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs\n")
    return root


class Site:
    """A machine with ROCm 6.3. The image `rocm5` has ROCm 5.2, and `old` has none and an old libstdc++."""

    def __init__(self, machine):
        self.machine = machine
        self.list = machine.path("/etc/apptainer/rocmliblist.conf")
        self.new_list = self.list.read_text()
        make_image(machine.directory / "rocm5", *ROCM5)
        old = make_image(machine.directory / "old", glibc=SYSTEM)
        for path in CACHE / "old_libstdcxx/lib/libstdc++.so.6", f"/{SYSTEM_LIBRARIES}/libgcc_s.so.1":
            shutil.copy(path, old / SYSTEM_LIBRARIES)

    def use_list_of(self, release):
        self.list.write_text(self.new_list + ("libamd_comgr.so\nlibhsa-runtime64.so\n" * (release < 1.4)))

    def run(self, image, options, *command, fix="", status=None):
        words = apptainer(f"-B {BUILD} {options}", *command, image=f"/run/gpusim/{image}")
        return self.machine.run(*after(fix), *words, user="ann", status=status)

    def doctor(self, image, options, fix=""):
        return Diagnosis(self.run(image, options, SLOTGPU, "doctor", "--json", fix=fix))

    def doctor_outside(self, *options):
        return Diagnosis(self.machine.run(SLOTGPU, "doctor", "--json", *options, user="ann", status=None))


@pytest.fixture(scope="module")
def site(make_machine):
    return Site(make_machine(amd=4))


# ---- 2. --rocm brings libraries that the image cannot load ----

@needs_image
def test_rocm_option_in_an_image_with_an_old_libstdcxx(site):
    site.use_list_of(1.3)
    client = (f"{BUILD}/tests/hip6/hip-client", "list")
    evidence = ("/.singularity.d/libs/libamd_comgr.so.2 needs GLIBCXX_3.4.30, which ",
                "libstdc++.so.6 lacks; its newest is GLIBCXX_3.4.29")
    assert site.run("old", "--rocm", *client).status != 0
    fix = site.doctor("old", "--rocm").finding("library-version", *evidence)
    assert site.doctor_outside("--image", "/run/gpusim/old").finding("library-version", "with --rocm", *evidence) == fix

    assert len(site.run("old", "--rocm", *client, fix=fix, status=0).listed) == 4
    assert len(site.doctor("old", "--rocm", fix).is_clear().layers["HIP"]) == 4


@needs_image
def test_rocm_option_over_an_image_with_a_rocm_of_its_own(site):
    site.use_list_of(1.3)
    client = (f"{BUILD}/tests/hip5/hip-client", "list")
    assert "not found (required by /.singularity.d/libs/" in site.run("rocm5", "--rocm", *client).err
    for seen in site.doctor("rocm5", "--rocm"), site.doctor_outside("--image", "/run/gpusim/rocm5"):
        fix = seen.finding("library-version", "CXXABI_1.3.15", "APPTAINERENV_LD_LIBRARY_PATH")
        assert len(site.run("rocm5", "--rocm", *client, fix=fix, status=0).listed) == 4


@needs_image
def test_the_old_list_is_noted_on_the_node_and_its_fix_works(site):
    site.use_list_of(1.3)
    fix = site.doctor_outside().note("apptainer-old-rocm-list", "libamd_comgr.so")
    site.machine.run("sh", "-c", fix.replace("sudo ", ""))
    assert site.doctor_outside().is_clear().notes == []


# ---- 3. --contain hides the device files ----

@needs_image
def test_contain_option_without_the_device_files(site):
    client = (f"{BUILD}/tests/hip5/hip-client", "list")
    assert site.run("rocm5", "--contain", *client).listed == []
    seen = site.doctor("rocm5", "--contain")
    fix = seen.finding("device-not-passed", "/dev/kfd", "--contain")
    assert [len(seen.layers[name]) for name in ("kernel driver", "device files", "HIP")] == [4, 0, 0]

    assert len(site.run("rocm5", "--contain", *client, fix=fix, status=0).listed) == 4
    assert site.doctor("rocm5", "--contain", fix).is_clear().details["trial slot"] == "the hooks work in HIP"


@needs_image
def test_a_hip_that_a_new_glibc_refuses_to_dlopen(site):
    """The machine's glibc is 2.41 or later."""
    make_image(site.machine.directory / "new", *ROCM5, glibc=SYSTEM)
    fix = site.doctor("new", "").finding("library-unusable", "executable stack")
    tunables = site.machine.run(*after(fix), "printenv", "GLIBC_TUNABLES").lines[0]
    assert len(site.doctor("new", f"--env GLIBC_TUNABLES={tunables}").is_clear().layers["HIP"]) == 4


# ---- More of --image ----

@needs_image
def test_an_images_own_rocm_is_checked_against_the_cards(site, amd):
    doctor(amd, "--image", site.machine.directory / "old").note("image-lacks-rocm", "/host-rocm")
    doctor(amd, "--image", site.machine.directory / "rocm5").is_clear()
    set_target(amd, 0, 90402)
    doctor(amd, "--image", site.machine.directory / "rocm5").finding("rocm-target-unknown", "gfx942")


@pytest.mark.parametrize("line", [
    'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-"/usr/local/nvidia/lib:/cuda/stubs"}"',
    "    LD_LIBRARY_PATH=/cuda/stubs:$LD_LIBRARY_PATH\r",
    "export LD_LIBRARY_PATH='/cuda/stubs'${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} # for the build",
])
def test_an_image_whose_search_path_has_the_stubs(nvidia, line):
    image = make_image(nvidia.directory / "image")
    library(image / "cuda/stubs/libcuda.so.1")
    doctor(nvidia, "--image", image).is_clear()
    (image / ".singularity.d/env/91-environment.sh").write_text(f"#!/bin/sh\n{line}\n")
    doctor(nvidia, "--image", image).finding("nvidia-stub-library", "cuda/stubs/libcuda.so.1")


def test_an_image_with_a_libcuda_of_its_own(nvidia):
    image = make_image(nvidia.directory / "image")
    (image / ".singularity.d/env/91-environment.sh").write_text("export LD_LIBRARY_PATH=/compat\n")
    link = library(image / "compat/libcuda.so.610.1.02") / "libcuda.so.1"
    link.symlink_to("libcuda.so.610.1.02")
    doctor(nvidia, "--image", image).is_clear()
    link.unlink()
    link.symlink_to("/compat/libcuda.so.520.61.05")
    library(image / "compat/libcuda.so.520.61.05")
    doctor(nvidia, "--image", image).finding("nvidia-version-mismatch", "520.61.05", "595.45.04")


def test_what_is_not_an_image_is_refused(host):
    for path, cause in ("gone", "No such file"), (TOOL, "apptainer build --sandbox"), (host.etc, "not the root"):
        assert cause in host.tool("doctor", "--image", path, status=1).messages[0]
