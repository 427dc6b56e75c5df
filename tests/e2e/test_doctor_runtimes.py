"""`slotgpu doctor`: faults in the vendors' libraries, and in what they say."""
import shutil

import pytest
from diagnosis import after, doctor, faults, library, set_target
from marks import timed
from simnode import CACHE, PROGRAMS, STANDIN_MIG, TESTS

LIBCUDA = CACHE / "cuda/cuda-compat/libcuda.so.1"
STANDIN_ICD = PROGRAMS / "lib/libstandin-opencl.so"


def only(directory):
    """The command that runs the rest with no library path but this."""
    return ("env", f"LD_LIBRARY_PATH={directory}")


def fake(node, name, source="", *flags):
    """The variables under which this library comes before the real one."""
    return {"LD_LIBRARY_PATH": library(node.directory / "first" / name, source, *flags)}


# ---- Loading ----

def test_no_libcuda(nvidia):
    if nvidia.run(*only(""), "cu-client", "list", status=None).status == 0:
        pytest.skip("this machine has a libcuda of its own")
    doctor(nvidia, inside=only(CACHE / "nvml/lib")).finding("library-missing", "libcuda.so.1")


@pytest.mark.parametrize("size", [0, 4096])
def test_a_library_that_was_cut_short(nvidia, size):
    (nvidia.directory / "libcuda.so.1").write_bytes(LIBCUDA.read_bytes()[:size])
    env = {"LD_LIBRARY_PATH": nvidia.directory}
    fix = doctor(nvidia, env=env).finding("library-unusable", nvidia.directory / "libcuda.so.1")
    assert len(nvidia.run(*after(fix), "cu-client", "list", env=env).listed) == 4


def test_a_library_with_an_undefined_symbol(nvidia):
    env = fake(nvidia, "libcuda.so.1", "extern int gone; int *use = &gone;")
    doctor(nvidia, env=env).finding("library-unusable", "undefined symbol: gone")


def test_a_library_that_needs_one_that_is_gone(nvidia):
    gone = library(nvidia.directory / "gone/libgone.so.3") / "libgone.so.3"
    env = fake(nvidia, "libnvidia-ml.so.1", "", gone)
    doctor(nvidia, env=env).finding("library-dependency", "first/libnvidia-ml.so.1 needs libgone.so.3")


@pytest.mark.needs("old_libstdcxx")
def test_an_old_libstdcxx_first_on_the_path(amd):
    old = CACHE / "old_libstdcxx/lib"
    env = {"LD_LIBRARY_PATH": old}
    fix = doctor(amd, env=env).finding("library-version", f"needs GLIBCXX_3.4.30, which {old}/libstdc++.so.6 lacks",
                                       "its newest is GLIBCXX_3.4.29")
    assert len(amd.run(*after(fix), "hip-client", "list", env=env).listed) == 4


@timed
@pytest.mark.parametrize("fault, name", [("crash", "runtime-crashed"), ("hang", "runtime-hung")])
def test_a_runtime_that_dies(nvidia, fault, name):
    env = {**STANDIN_MIG, "STANDIN_FAULT": fault, "SLOTGPU_PROBE_TIMEOUT": 3 if fault == "hang" else 60}
    first = doctor(nvidia, env=env).findings[0]
    assert (first["id"], first["summary"][:4]) == (name, "CUDA")
    assert "mig/libcuda.so.1" in first["evidence"][0]


def test_a_runtime_that_fails_for_a_reason_of_its_own(nvidia):
    env = fake(nvidia, "libcuda.so.1", '#include <stdio.h>\nint cuInit(void) { fputs("oh no", stderr); return 304; }')
    doctor(nvidia, env=env).finding("runtime-loses-gpu", "cuInit returned 304", "oh no", *nvidia.pci(0, 3))


# ---- NVIDIA ----

@pytest.mark.needs("cuda_stub")
def test_the_toolkits_stub_before_the_driver(nvidia):
    shutil.copy(next((CACHE / "cuda_stub").rglob("libcuda.so")), nvidia.directory / "libcuda.so.1")
    env = {"LD_LIBRARY_PATH": nvidia.directory}
    fix = doctor(nvidia, env=env).finding("nvidia-stub-library", "cuInit returned 34")
    assert len(nvidia.run(*after(fix), "cu-client", "list", env=env).listed) == 4


def test_an_nvml_that_the_kernel_module_refuses(nvidia):
    version = nvidia.directory / "fs/proc/driver/nvidia/version"
    version.write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  610.12.01  Thu Jan  1 00:00:00 UTC 2026\n")
    doctor(nvidia, env=faults(nvidia, version="610.12.01")).finding(
        "nvidia-version-mismatch", "libnvidia-ml.so.1 is of version 535.261.03, and the kernel module of 610.12.01")


def test_a_libcuda_of_another_driver_that_hides_the_right_one(nvidia):
    env = fake(nvidia, "libcuda.so.520.61.05", "int cuInit(void) { return 803; }")
    (env["LD_LIBRARY_PATH"] / "libcuda.so.1").symlink_to("libcuda.so.520.61.05")
    fix = doctor(nvidia, env=env).finding("nvidia-version-mismatch", "520.61.05", f"it hides {LIBCUDA}")
    assert len(nvidia.run(*after(fix), "cu-client", "list", env=env).listed) == 4


def test_a_limit_on_address_space(nvidia):
    limited = after("ulimit -S -v 2000000\n")
    fix = doctor(nvidia, inside=limited).finding("nvidia-address-limit", "1953 MiB")
    assert len(nvidia.run(*limited, *after(fix), "cu-client", "list").listed) == 4


def test_no_fabric_manager(nvidia):
    env = fake(nvidia, "libcuda.so.1", "int cuInit(void) { return 802; }")
    doctor(nvidia, env=env).finding("nvidia-fabric-manager", "595.45.04")


def test_a_card_that_fell_off_the_bus(make_node):
    node = make_node(nvidia=1)
    env = fake(node, "libnvidia-ml.so.1", """
        int nvmlInit_v2(void) { return 0; }
        int nvmlDeviceGetCount_v2(int *count) { return *count = 1, 0; }
        int nvmlDeviceGetHandleByIndex_v2(void) { return 15; }""")
    doctor(node, env=env).finding("nvidia-gpu-lost", *node.pci(0))


@pytest.mark.parametrize("function, value, name", [
    ("nvmlDeviceGetMigMode", 1, "nvidia-mig-empty"), ("nvmlDeviceGetComputeMode", 2, "nvidia-compute-prohibited")])
def test_a_card_in_a_mode_that_computes_nothing(make_node, function, value, name):
    """Only the stand-in's third card has no instance."""
    node, driver = make_node(nvidia=3), TESTS / "sim/driver"
    env = fake(node, "libnvidia-ml.so.1", f"""
        #include "gpus.h"
        int {function}(struct gpu **card, int *mode) {{ return *mode = (*card)->index == 2 ? {value} : 0, 0; }}""",
               f"-I{driver}", f"-I{TESTS.parent}/shim", TESTS / "standin/mig.c", driver / "gpus.c", driver / "util.c")
    doctor(node, env=env).finding(name, f"nvidia-smi -i {node.gpus[2]['pci']}")


def test_a_toolkit_that_is_newer_than_the_driver(nvidia):
    doctor(nvidia, env=fake(nvidia, "libcudart.so.14")).note("nvidia-driver-too-old", "CUDA 14", "13.2")


def test_a_libcuda_without_its_compiler(nvidia):
    (nvidia.directory / "libcuda.so.1").symlink_to(LIBCUDA)
    seen = doctor(nvidia, inside=only(nvidia.directory))
    seen.note("nvidia-jit-missing", "libnvidia-ptxjitcompiler.so.1")
    seen.note("library-missing", "libnvidia-ml.so.1")


# ---- ROCm ----

def test_a_card_that_this_rocm_does_not_know(amd):
    set_target(amd, 1, 90402)
    seen = doctor(amd)
    seen.finding("rocm-target-unknown", "gfx942", *amd.pci(1))
    assert sorted(seen.layers["HIP"]) == amd.pci(0, 2, 3)


@pytest.mark.needs("hip6")
def test_hip_5_over_the_rocr_of_release_6(amd):
    mixed = amd.directory / "mixed"
    mixed.mkdir()
    for name in ("libhsa-runtime64.so.1", "libstdc++.so.6"):
        (mixed / name).symlink_to(CACHE / "hip6/lib" / name)
    env = {"LD_LIBRARY_PATH": mixed}
    fix = doctor(amd, env=env).finding("rocm-mixed-libraries", mixed / "libhsa-runtime64.so.1")
    assert len(amd.run(*after(fix), "hip-client", "list", env=env).listed) == 4


@pytest.mark.parametrize("variables, name, words", [
    ({"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, "rocm-target-override", "is a gfx90a"),
    ({"HSA_OVERRIDE_GFX_VERSION": "gfx90a"}, "rocm-target-override", "not of the form"),
    ({"HSA_CU_MASK": "0-25"}, "rocm-cu-mask", "not of the form"),
    ({"HSA_CU_MASK": "0:0-25;4:0xff"}, "rocm-cu-mask", "not here"),
    ({"HSA_CU_MASK": "0:104-207"}, "rocm-cu-mask", "none of the GPU's"),
    ({"HSA_CU_MASK": "0:16-31", "ROC_GLOBAL_CU_MASK": "0xffff"}, "rocm-cu-mask", "in common"),
])
def test_rocms_own_variables(amd, variables, name, words):
    assert next(iter(variables)) in doctor(amd, env=variables).finding(name, words)


def test_good_values_of_rocms_own_variables(amd):
    env = {"HSA_OVERRIDE_GFX_VERSION": "9.0.10", "HSA_CU_MASK": "0,2-3:0-25,40;1:0xff", "ROC_GLOBAL_CU_MASK": "0xf"}
    assert doctor(amd, env=env).is_clear().notes == []


# ---- OpenCL ----

def register(node, name, text):
    vendors = node.directory / "vendors"
    vendors.mkdir(exist_ok=True)
    (vendors / name).write_bytes(str(text).encode())
    return {"OCL_ICD_VENDORS": vendors}


@pytest.mark.needs("opencl")
class TestOpenCL:
    def test_a_registered_driver_that_is_not_there(self, nvidia):
        env = register(nvidia, "amdocl64.icd", "/gone/libamdocl64.so\n")
        doctor(nvidia, env=env).note("opencl-driver-missing", "amdocl64.icd")
        register(nvidia, "nvidia.icd", "libnvidia-gone.so.1\n")
        doctor(nvidia, env=env).finding("opencl-driver-missing", "nvidia.icd", "libnvidia-gone.so.1")

    def test_a_file_from_a_windows_editor(self, nvidia):
        env = register(nvidia, "nvidia.icd", f"{STANDIN_ICD}\r\n")
        fix = doctor(nvidia, env=env).finding("opencl-driver-missing", "carriage return")
        assert doctor(nvidia, inside=after(fix.replace("sudo tee", ">/dev/null tee")),
                      env=env).is_clear().layers["OpenCL"] == nvidia.pci(0, 1, 2, 3)

    def test_a_file_that_cannot_be_read(self, nvidia):
        env = register(nvidia, "pocl.icd", STANDIN_ICD)
        (env["OCL_ICD_VENDORS"] / "nvidia.icd").symlink_to("gone")
        doctor(nvidia, env=env).note("opencl-file-unreadable", "nvidia.icd")

    def test_a_driver_that_shows_nothing(self, nvidia):
        env = register(nvidia, "nvidia.icd", library(nvidia.directory / "libempty.so") / "libempty.so")
        doctor(nvidia, env=env).finding("runtime-loses-gpu", "OpenCL does not show 4 GPUs")

    @pytest.mark.parametrize("value", ["/etc/OpenCL/vendor", "gone.icd"])
    def test_a_variable_that_points_nowhere(self, nvidia, value):
        doctor(nvidia, env={"OCL_ICD_VENDORS": value}).finding("opencl-vendors-variable", value)

    def test_a_driver_that_is_not_registered(self, nvidia):
        shutil.copy(STANDIN_ICD, nvidia.directory / "libnvidia-opencl.so.1")
        env = {**register(nvidia, "readme", ""), "LD_LIBRARY_PATH": nvidia.directory, "TMPDIR": nvidia.directory}
        fix = doctor(nvidia, env=env).note("opencl-driver-unregistered")
        assert nvidia.run(*after(fix), "cl-client", "list", env=env).listed == nvidia.pci(0, 1, 2, 3)
