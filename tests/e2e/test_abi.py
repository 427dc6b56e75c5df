"""The declarations in shim/abi and the hook tables agree with the vendors' real headers and libraries."""
import re
import subprocess

import pytest
from hooks import table
from simnode import CACHE, ROOT

pytestmark = pytest.mark.needs("cuda", "cudart", "hip7", "opencl", "smi")

FLAGS = ["-D__HIP_PLATFORM_AMD__", "-DCL_TARGET_OPENCL_VERSION=300", "-w",
         "-I", CACHE / "cudart/13/nvidia/cu13/include", "-idirafter", CACHE / "hip7/usr/include",
         "-iquote", CACHE / "hip7/usr/include", "-idirafter", CACHE / "smi/usr/include"]
HEADERS = {
    "cuda": ["<cuda.h>"],
    "cudart": ["<cuda_runtime_api.h>"],
    "location": ["<cuda.h>", "<cuda_runtime_api.h>"],
    "nvml": ["<nvml.h>"],
    "hip": ["<hip/hip_runtime_api.h>"],
    "hsa": ["<hsa/hsa.h>", "<hsa/hsa_ext_amd.h>", "<hsa/amd_hsa_signal.h>"],
    "opencl": ["<CL/cl.h>", "<CL/cl_ext.h>", "<CL/cl_gl.h>"],
    "smi": ["<stdbool.h>", "<rocm_smi/rocm_smi.h>", "<amd_smi/amdsmi.h>"],
}
# Our field, and the vendor's.
LAYOUTS = {
    "hsa": [("sg_hsa_queue", "length", "hsa_queue_t", "size"),
            ("sg_hsa_packet", "completion", "hsa_barrier_and_packet_t", "completion_signal"),
            ("sg_hsa_packet", "awaited", "hsa_barrier_and_packet_t", "dep_signal"),
            ("sg_hsa_packet", "kernel.grid", "hsa_kernel_dispatch_packet_t", "grid_size_x"),
            ("sg_hsa_packet", "kernel.code", "hsa_kernel_dispatch_packet_t", "kernel_object"),
            ("sg_hsa_packet", "value.mask", "hsa_amd_barrier_value_packet_t", "mask"),
            ("sg_hsa_packet", "value.condition", "hsa_amd_barrier_value_packet_t", "cond"),
            ("sg_hsa_signal", "value", "amd_signal_t", "value"),
            ("sg_hsa_signal", "end_tick", "amd_signal_t", "end_ts"),
            ("sg_hsa_signal", "queue", "amd_signal_t", "queue_ptr")],
    "cuda": [("sg_cuda_launch_config", "stream", "CUlaunchConfig", "hStream"),
             ("sg_cuda_flat_array", "channels", "CUDA_ARRAY_DESCRIPTOR", "NumChannels"),
             ("sg_cuda_array", "flags", "CUDA_ARRAY3D_DESCRIPTOR", "Flags"),
             ("sg_cuda_array_needs", "unused[1]", "CUDA_ARRAY_MEMORY_REQUIREMENTS", "reserved"),
             ("sg_cuda_allocation_node", "address", "CUDA_MEM_ALLOC_NODE_PARAMS", "dptr")],
    "location": [("sg_location", "id", "CUmemLocation", "id"),
                 ("sg_allocation_properties", "location", "CUmemAllocationProp", "location"),
                 ("sg_allocation_properties", "location", "CUmemPoolProps", "location"),
                 ("sg_access", "flags", "CUmemAccessDesc", "flags"),
                 ("sg_peer_copy", "ends[0].device", "struct cudaMemcpy3DPeerParms", "srcDevice"),
                 ("sg_peer_copy", "ends[1].device", "struct cudaMemcpy3DPeerParms", "dstDevice")],
    "nvml": [("sg_nvml_pci", "text", "nvmlPciInfo_t", "busId"), ("sg_nvml_memory", "used", "nvmlMemory_t", "used"),
             ("sg_nvml_memory_v2", "used", "nvmlMemory_v2_t", "used"),
             ("sg_nvml_sample", "percentages[3]", "nvmlProcessUtilizationSample_t", "decUtil"),
             ("sg_nvml_long_sample", "pid", "nvmlProcessUtilizationInfo_v1_t", "pid"),
             ("sg_nvml_long_sample", "percentages[5]", "nvmlProcessUtilizationInfo_v1_t", "ofaUtil"),
             ("sg_nvml_sample_list", "samples", "nvmlProcessesUtilizationInfo_v1_t", "procUtilArray")],
    "smi": [("sg_rsmi_identifiers", "index", "rsmi_device_identifiers_t", "smi_device_id"),
            ("sg_rsmi_event", "index", "rsmi_evt_notification_data_t", "dv_ind"),
            ("sg_amdsmi_version", "build", "amdsmi_version_t", "build"),
            ("sg_amdsmi_enumeration", "hip_index", "amdsmi_enumeration_info_t", "hip_id"),
            ("sg_amdsmi_usage", "used_mib", "amdsmi_vram_usage_t", "vram_used"),
            ("sg_amdsmi_vram", "total_mib", "amdsmi_vram_info_t", "vram_size"),
            ("sg_amdsmi_process", "gpu_count", "amdsmi_proc_info_by_pid_t", "num_gpus"),
            ("sg_amdsmi_process", "gpus[31].index", "amdsmi_proc_info_by_pid_t", "gpus[31].gpu_index")],
    "opencl": [("sg_cl_pci_bus_info", "function", "cl_device_pci_bus_info_khr", "pci_function"),
               ("sg_cl_image", "backing", "cl_image_desc", "buffer")],
}
PREFIXES = "cu|hip|hsa_|cl|nvml|rsmi_|amdsmi_"
ORDINAL = re.compile(r"^(CUdevice|hipDevice_t) \w+$|^int (\w*[dD]ev(ice)?(_?[iI]d|\d)?|ordinal)$")


@pytest.fixture(scope="module")
def gcc(tmp_path_factory):
    # Debian's own HIP headers are older, and would be found first.
    newest = tmp_path_factory.mktemp("include")
    for name in ("hip", "hsa"):
        (newest / name).symlink_to(CACHE / "hip7/usr/include" / name)

    def run(api, source, *options):
        includes = "".join(f"#include {name}\n" for name in ["<stddef.h>", "<stdint.h>", "<stdio.h>", *HEADERS[api]])
        result = subprocess.run(["gcc", "-I", newest, *FLAGS, *options, "-x", "c", "-"], input=includes + source,
                                text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def prototypes(text):
    """Each function's parameters, from a preprocessed header."""
    text = re.sub(r"\(\s*\*\s*(\w*)\s*\)\s*\([^()]*\)", r"*\1", " ".join(text.split()))
    return {name: [part.strip() for part in parameters.split(",") if part.strip() not in ("", "void")]
            for name, parameters in re.findall(rf"\b((?:{PREFIXES})\w+) ?\(([^(){{}};]*)\)[^;{{]*;", text)}


@pytest.mark.parametrize("api", [api for api in HEADERS if api != "cudart"])
def test_constants_and_layouts(gcc, tmp_path, api):
    ours = (ROOT / f"shim/abi/{api}.h").read_text()
    claims = [f"(long){name} == (long)({value})"
              for name, value in re.findall(r"^#define (?!SG_)(\w+) +(\S+(?: \S+\))?)", ours, re.M)]
    claims += [f"offsetof(struct {own}, {field}) == offsetof({theirs}, {member})"
               for own, field, theirs, member in LAYOUTS.get(api, [])]
    shared = (ROOT / "shim/abi/location.h").read_text() if api == "cuda" else ""
    structs = "\n".join(re.findall(r"^struct sg_\w+ {.*?^};", shared + ours, re.M | re.S))
    checks = "".join(f'if (!({claim})) puts("{claim}");\n' for claim in claims)
    gcc(api, f"{structs}\nint main(void) {{ {checks} }}", "-o", tmp_path / "check")
    assert claims and subprocess.check_output(tmp_path / "check", text=True) == ""


@pytest.mark.parametrize("api, path", [("cuda", "cuda/hooks.def"), ("cudart", "cuda/runtime.def"),
                                       ("hip", "hip/hooks.def")])
def test_every_ordinal_in_the_header_is_guarded_at_its_position(gcc, api, path):
    shapes = {name: rest.split('"')[1] for kind, name, rest in table(path) if kind.startswith("GUARD")}
    wrong, checked = [], 0
    for name, parameters in prototypes(gcc(api, "", "-E", "-P")).items():
        positions = [i for i, parameter in enumerate(parameters) if ORDINAL.match(parameter)]
        checked += len(positions)
        guarded = [i for i, letter in enumerate(shapes.get(name, "")) if letter in "dshc"]
        if positions != guarded or (name in shapes and len(parameters) > 8):
            wrong.append((name, parameters, shapes.get(name)))
    assert checked > 20 and wrong == []


@pytest.mark.parametrize("api, path", [("cuda", "cuda/hooks.def"), ("hip", "hip/hooks.def"),
                                       ("hsa", "hsa/hooks.def"), ("opencl", "opencl/hooks.def")])
def test_wrappers_take_as_many_arguments_as_the_header_says(gcc, api, path):
    real = prototypes(gcc(api, "", "-E", "-P"))
    ours = prototypes(";".join(f"{name}{rest[rest.index('('):]}" for kind, name, rest in table(path)
                               if "(" in rest and not kind.endswith("WORK")) + ";")
    shared = set(real) & set(ours)
    assert shared and [name for name in shared if len(real[name]) != len(ours[name])] == []


def test_every_index_in_rocm_smis_header_is_translated(gcc):
    real = {name: [i for i, parameter in enumerate(parameters) if parameter.startswith("uint32_t dv_ind")]
            for name, parameters in prototypes(gcc("smi", "", "-E", "-P")).items() if name.startswith("rsmi_")}
    ours = {name: list(range(int(rest))) if kind == "INDEXED" else
            [i for i, argument in enumerate(rest.split("), ")[1].split(", ")) if argument == "index"]
            for kind, name, rest in table("smi/rsmi.def")}
    assert len(ours) > 100 and [name for name in real if real[name] != ours.get(name, [])] == []


@pytest.mark.parametrize("path", ["smi/rsmi.def", "smi/amdsmi.def"])
def test_smi_wrappers_pass_on_every_argument(gcc, path):
    real = prototypes(gcc("smi", "", "-E", "-P"))
    allowed = {name: range(5) if kind == "INDEXED" else [rest.split(")")[0].count(",") + 1]
               for kind, name, rest in table(path)}
    assert allowed and [name for name in allowed if len(real[name]) not in allowed[name]] == []


def test_each_enqueue_has_its_event_where_the_table_says(gcc):
    real = prototypes(gcc("opencl", "", "-E", "-P"))
    positions = {name: int(position) for _, name, position in table("opencl/enqueues.def")}
    assert positions and positions == {name: len(real[name]) - 1 for name in positions}


def test_each_submission_has_its_stream_and_size_where_the_table_says(gcc):
    real = prototypes(gcc("cuda", "", "-E", "-P", "-D__CUDA_API_VERSION_INTERNAL"))
    wrong, checked = [], 0
    for _, name, rest in table("cuda/submits.def"):
        parameters = real.get(re.sub("_pt(sz|ds)$", "", name), [])
        streams = [f"a{i}" for i, parameter in enumerate(parameters) if parameter.startswith("CUstream ")]
        stream = "CONFIG_STREAM(a0)" if "KernelEx" in name else (*streams, "NULL")[0]
        stream = f"SG_PER_THREAD({stream})" if "_pt" in name else stream
        sizes = [parameters[int(i)].split()[-1] for i in re.findall(r"BYTES\(a(\d)", rest) if parameters]
        checked += bool(parameters)
        if parameters and (f" {stream}, " not in f" {rest}" or set(sizes) - {"ByteCount", "N"} or len(parameters) > 11):
            wrong.append((name, rest, parameters))
    assert checked > 100 and wrong == []


def test_every_submitting_export_of_libcuda_is_gated():
    exports = subprocess.check_output(["nm", "-D", "--defined-only", "--format=just-symbols",
                                       CACHE / "cuda/cuda-compat/libcuda.so.1"], text=True).split()
    submitting = {name for name in exports if re.match(r"cu(Launch(?!HostFunc)|GraphLaunch|Memcpy|Memset)", name)}
    assert len(submitting) > 100
    assert submitting - {name for kind, name, _ in table("cuda/hooks.def") if "GATE" in kind} == {
        "cuGraphLaunch", "cuGraphLaunch_ptsz"}  # their wrappers pass the gate


def test_every_submitting_export_of_hip_is_gated():
    exports = subprocess.check_output(["nm", "-D", "--defined-only", "--format=just-symbols",
                                       CACHE / "hip7/usr/lib/x86_64-linux-gnu/libamdhip64.so.7"], text=True)
    submitting = {name for name in re.findall(r"^(\w*hip\w*(?:Launch|Memcpy|Memset)\w*)", exports, re.M)
                  if not re.search("HostFunc|Graph(?!Launch)", name)}
    assert len(submitting) > 90
    assert submitting - {name for kind, name, _ in table("hip/hooks.def") if "GATE" in kind} == set()
