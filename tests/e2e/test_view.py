"""Every runtime shows exactly the slot, in slot order, by every route."""
import newer
import pytest
from marks import on, on_each_vendor, on_hip, timed
from simnode import CUDART, PROGRAMS, STANDIN_MIG, TESTS, Node, python

MIG = "MIG-{}000000-0000-0000-0000-000000000000".format


@pytest.fixture(autouse=True)
def only_the_shim_can_confine(monkeypatch):
    """Exported UUIDs would give most runtimes the slot even with no shim."""
    monkeypatch.setattr(Node, "defaults", {"SLOTGPU_EXPORT": "indices"})


def test_a_job_sees_its_slot_in_order(node, stack):
    assert sorted(node.run(stack.client, "list").listed) == node.pci(0, 1, 2, 3)
    result = node.job("3,1", stack.client, "list")
    assert (result.listed, result.messages) == (node.pci(3, 1), [])


def test_an_empty_slot_has_no_device(node, stack):
    result = node.job("none", stack.client, "list", status=1)
    assert result.lines == ["count 0", "error 100"]


def test_work_lands_on_the_card_that_the_index_names(node, stack):
    node.job("3,1", stack.client, "burn", "--device", "1", "--seconds", "0.05")
    assert [node.truth(number=number)["kernels"] > 0 for number in range(4)] == [False, True, False, False]


@on_each_vendor
def test_foreign_device_files_are_never_opened(node, stack):
    opened = node.job("1", stack.client, "list", env={"RIG_TRACE": 1}).err
    name = "/dev/nvidia{minor}" if stack.vendor == "nvidia" else "renderD{minor}"
    assert [name.format(**gpu) in opened for gpu in node.gpus] == [False, True, False, False]


@pytest.mark.needs("cudart")
@pytest.mark.parametrize("vendor, own, other", [("amd", "hip-client", "cuda-client"),
                                                ("nvidia", "cuda-client", "hip-client")])
def test_a_slot_on_a_mixed_node_hides_the_other_vendor(make_node, vendor, own, other):
    node = make_node(amd=2, nvidia=2)
    second = [gpu["pci"] for gpu in node.gpus if gpu["vendor"] == vendor][1]
    assert node.job(f"{vendor}:1", own, "list").listed == [second]
    assert node.job(f"{vendor}:1", other, "list", status=1).listed == []


@on_each_vendor
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_bare_preload_confines_a_shell_script(node, stack, shell):
    script = node.directory / "job.sh"
    script.write_text(f"#!/bin/{shell}\ncd /\n(sh -c '{stack.client} list')\n")
    script.chmod(0o755)
    node.map("[slot two]\ngpus = 3, 1")
    assert node.run(script, bare=True, env={"SLOTGPU_SLOT": "two"}).listed == node.pci(3, 1)
    assert node.run(script, bare=True, env={"SLOTGPU_GPUS": "2"}).listed == node.pci(2)
    assert [record["slot"] for record in node.records()] == ["two", None]


@on_each_vendor
def test_without_a_slot_the_preload_changes_nothing(node, stack):
    assert node.run(stack.client, "list", bare=True) == node.run(stack.client, "list")
    assert not node.state.exists()


@on_each_vendor
def test_a_child_that_leaves_the_job_stays_on_the_slot(node, stack):
    assert node.job("3,1", "env", "SLOTGPU_LEAVE=1", stack.client, "list").listed == node.pci(3, 1)


@pytest.mark.needs("cudart")
@pytest.mark.parametrize("version", CUDART)
def test_each_shared_cuda_runtime_sees_the_slot(nvidia, version):
    assert nvidia.job("3,1", *python(f"""
        from gpuapi import *
        runtime = ctypes.CDLL("{CUDART[version]}")
        show(addresses(runtime.cudaGetDeviceCount, runtime.cudaDeviceGetPCIBusId))
    """)).json == nvidia.pci(3, 1)


@pytest.mark.parametrize("program", ["linked-lazily", "linked-now", "linked-profiled"])
def test_a_program_that_links_libcuda_is_confined_before_main(nvidia, program):
    result = nvidia.job("3,1", program)
    assert result.out.lower().splitlines() == nvidia.pci(3, 1) + ["101 101"]
    assert sorted(message.split("(")[0] for message in result.messages) == ["cuDeviceGet", "cuDeviceGetPCIBusId"]


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL", "RTLD_DEEPBIND"])
def test_a_plugin_is_confined_in_its_constructor(nvidia, mode):
    # The simulator cannot work under RTLD_DEEPBIND, so libcuda itself loads first.
    result = nvidia.job("3,1", *python(f"""
        import ctypes, os
        if "{mode}" == "RTLD_DEEPBIND":
            ctypes.CDLL("libcuda.so.1")
        ctypes.CDLL("{PROGRAMS}/lib/linked-plugin.so", os.{mode})
    """))
    assert result.out.lower().splitlines() == nvidia.pci(3, 1) + ["101 101"]
    assert len(result.messages) == 2


@pytest.mark.parametrize("lookup", ["cuGetProcAddress", "cuGetProcAddress_v2"])
def test_functions_from_cuGetProcAddress_are_wrapped(nvidia, lookup):
    result = nvidia.job("3,1", *python(f"""
        from gpuapi import *
        def find(name):
            function = c_void_p()
            ok(ctypes.CDLL("libcuda.so.1").{lookup}(name, byref(function), 12000, c_uint64(0), None))
            return ctypes.CFUNCTYPE(c_int)(function.value)
        find(b"cuInit")(0)
        show(addresses(find(b"cuDeviceGetCount"), find(b"cuDeviceGetPCIBusId")),
             find(b"cuDeviceGet")(byref(c_int()), 7))
    """))
    assert result.json == [nvidia.pci(3, 1), 101]
    assert result.messages[0].startswith("cuDeviceGet(7)")


@on("hip5", "hip6")
def test_hip_by_dlopen_sees_the_slot(node, stack):
    assert node.job("3,1", *python("from gpuapi import *; show(hip_addresses(hip()))")).json == node.pci(3, 1)


@on_hip
def test_hip_that_starts_in_a_constructor_sees_the_slot(node, stack):
    env = {"HIP_ENABLE_DEFERRED_LOADING": 0, "SLOTGPU_GPUS": "3,1"}
    assert node.run(stack.client, "list", bare=True, env=env).listed == node.pci(3, 1)


def test_rocminfo_sees_the_slot(amd):
    words = amd.job("3,1", "rocminfo").out.split()
    assert [word for word in words if word.startswith("GPU-")] == [amd.uuid(3), amd.uuid(1)]


@pytest.mark.needs("hip7", "opencl")
def test_amds_opencl_sees_the_slot(amd):
    result = amd.job("3,1", TESTS / "sim/with-hip7", "cl-client", "alloc", "500", "--device", "1")
    assert result.lines == ["ok"]
    assert [amd.truth(number=number)["peak_mib"] >= 500 for number in (3, 1)] == [False, True]
    assert len(amd.job("3,1", TESTS / "sim/with-hip7", "cl-client", "list").listed) == 2


def test_nvidia_smi_lists_the_slot_from_index_0(nvidia):
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    expected = [f"0, {nvidia.uuid(3)}", f"1, {nvidia.uuid(1)}"]
    assert nvidia.job("3,1", *query).lines == expected
    assert nvidia.job("3,1", "env", "CUDA_VISIBLE_DEVICES=1", *query).lines == expected
    assert nvidia.job("3,1", *query, "-i", "1").lines == expected[1:]
    assert "No devices" in nvidia.job("none", "nvidia-smi", "-L", status=None).out


def test_nvml_finds_no_foreign_card_by_name(nvidia):
    assert nvidia.job("3,1", *python(f"""
        from gpuapi import *
        library, device = nvml(), c_void_p()
        show([library.nvmlDeviceGetHandleByUUID(uuid.encode(), byref(device))
              for uuid in {[nvidia.uuid(1), nvidia.uuid(0)]}],
             [library.nvmlDeviceGetHandleByPciBusId_v2(pci.encode(), byref(device))
              for pci in {nvidia.pci(1, 0)}])
    """)).json == [[0, 6], [0, 6]]


@on_each_vendor
def test_a_slot_is_found_where_other_device_files_are_already_hidden(node, stack):
    name = "/dev/nvidia{minor}" if stack.vendor == "nvidia" else "/dev/dri/renderD{minor}"
    hidden = [name.format(**node.gpus[number]) for number in (0, 2)]
    assert node.job("3,1", stack.client, "list", without=hidden).listed == node.pci(3, 1)


def test_mig_instances_in_a_slot_show_in_cuda_and_nvml(nvidia):
    slot = f"{MIG(12)},{MIG('01')[:12]}"
    assert nvidia.job(slot, *python("""
        from gpuapi import *
        library, instance, found = nvml(), c_void_p(), []
        for card in range(out(library.nvmlDeviceGetCount_v2, kind=c_int).value):
            for i in range(7):
                if not library.nvmlDeviceGetMigDeviceHandleByIndex(nvml_device(library, card), i,
                                                                   byref(instance)):
                    found.append([card, i, nvml_uuid(library, instance)])
        show(cuda_addresses(cuda()), found)
    """), env=STANDIN_MIG).json == [nvidia.pci(1, 0), [[0, 0, MIG(12)], [1, 0, MIG("01")]]]
    assert [gpu["uuid"] for gpu in nvidia.record()["gpus"]] == [MIG(12), MIG("01")]


def test_a_mig_instance_works_under_a_bare_preload_with_no_map(nvidia):
    env = {**STANDIN_MIG, "SLOTGPU_GPUS": MIG(11)}
    program = python("from gpuapi import *; show(cuda_addresses(cuda()))")
    assert nvidia.run(*program, bare=True, env=env).json == nvidia.pci(1)


def test_a_libcuda_that_escapes_the_hooks_is_refused(nvidia):
    program = python("from gpuapi import *; library = cuda(); show(library.cuInit(0), cuda_addresses(library))")
    result = nvidia.job("3", *program, env={**STANDIN_MIG, "STANDIN_DEAF": 1})
    assert result.json == [100, []]
    assert "libcuda found a GPU at" in result.messages[0]
    assert nvidia.record()["degraded"]


def test_a_rocr_that_finds_a_foreign_card_is_refused(amd):
    # The card's address changes after the slot was decided.
    properties = next(path for path in amd.directory.glob("fs/sys/devices/virtual/kfd/*/*/*/*/properties")
                      if f"drm_render_minor {amd.gpus[3]['minor']}\n" in path.read_text())
    result = amd.job("3", "sh", "-c", f"sed -i 's/^location_id.*/location_id 256/' {properties}; hip-client list",
                     status=1)
    assert result.listed == []
    assert "ROCr found a GPU at 0000:01:00.0" in result.messages[0]


@timed
def test_nvml_answers_rightly_while_another_thread_starts_and_stops_it(nvidia):
    result = nvidia.job("3,1", newer.built() / "nvml-race", 2)
    assert (result.figures["wrong"], result.messages) == (0, [])
    assert min(result.figures["questions"], result.figures["restarts"]) > 100


@pytest.mark.parametrize("variable", ["HSA_CU_MASK", "ROCR_VISIBLE_DEVICES"])
def test_a_value_that_rocr_has_read_stays_as_it_was(amd, variable):
    amd.policy("amd_share = cu_mask")
    amd.map("[slot a]\ngpus = 0, 1\nweight = 1\n[slot b]\ngpus = 0, 1\nweight = 1")
    first, later, kept = amd.tool("run", "--slot", "a", *python(f"""
        import os
        from gpuapi import *
        read = ctypes.CDLL("{newer.built()}/libhsa-runtime64.so.1").read_variable
        read.restype = c_void_p
        pointer = read(b"{variable}")
        first = ctypes.string_at(pointer)
        os.environ["ROCR_VISIBLE_DEVICES"] = "1"
        later = [ctypes.string_at(read(b"{variable}")) for _ in range(3)][-1]
        show(*(text.decode(errors="replace") for text in (first, later, ctypes.string_at(pointer))))
    """)).json
    assert kept == first != later
