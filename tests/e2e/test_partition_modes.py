"""MI300A in each partition mode, on HIP and on AMD's own OpenCL. Its cards differ only in their PCI domain."""
import itertools

import pytest
from diagnosis import doctor, faults, job
from marks import EXHAUSTIVE, if_exhaustive, on
from mi300a import MODES, Mi300a
from simnode import GIB, MAIN, MIB, TESTS, TOOL, finish, python

pytestmark = pytest.mark.needs("sim", "hip5", "hip7", "opencl")

WITH_HIP7 = TESTS / "sim/with-hip7"

# Device N takes (N + 1) * 100 MiB, so the driver's own count tells which GPU it is.
ALLOCATE = {
    "hip": """
        api = hip()
        count = len(hip_addresses(api))
        for device in range(count):
            ok(api.hipSetDevice(device))
            out(api.hipMalloc, c_size_t((device + 1) * 100 << 20))
        show(count, api.hipMalloc(byref(c_void_p()), c_size_t(1000 << 20)) != 0)""",
    "opencl": """
        cl = OpenCL()
        devices = cl.devices()
        for number, device in enumerate(devices):
            context = cl.context(device)
            ok(cl.buffer(context, (number + 1) * 100 << 20)[0])
        show(len(devices), cl.buffer(context, 1000 << 20)[0] != 0)""",
}


@pytest.fixture
def make_apus(tmp_path_factory):
    return lambda mode, hip=7, **options: Mi300a(tmp_path_factory.mktemp("node"), hip, mode, **options)


def allocate(api):
    return [WITH_HIP7, *python("from gpuapi import *\n" + python(ALLOCATE[api])[-1])]


def used(node, name="-"):
    """The GPUs of the program's devices, in order."""
    peaks = [round(node.truth(name, number)["peak_mib"] / 100) for number in range(len(node.gpus))]
    return sorted((number for number, peak in enumerate(peaks) if peak), key=peaks.__getitem__)


def scattered(node):
    """Out of order and without the first card. Two are of one card, where it has that many."""
    last = len(node.gpus) - 1
    return [last, node.partitions, last - 1]


def names(numbers):
    return ",".join(map(str, numbers))


@pytest.mark.parametrize("mode, api", itertools.product(MODES, ALLOCATE) if EXHAUSTIVE else [
    ("SPX", "opencl"), ("DPX", "hip"), ("TPX", "opencl"), ("CPX", "hip"), ("QPX", "hip"), ("CPX8", "opencl")])
def test_the_view_the_cap_and_the_record_follow_the_slot(make_apus, mode, api):
    node = make_apus(mode, own_uuids=mode in ("DPX", "CPX8"))
    slot = scattered(node)
    assert node.job(f"{names(slot)} --memory 1G", *allocate(api)).json == [3, True]
    assert used(node) == slot
    gpus = node.record()["gpus"]
    assert [gpu["pci"] for gpu in gpus] == node.pci(*slot)
    assert [round((gpu["peak_memory_bytes"] - gpus[0]["peak_memory_bytes"]) / (100 * MIB)) for gpu in gpus] == [0, 1, 2]


@pytest.mark.parametrize("mode", ["SPX", *if_exhaustive("TPX", "CPX")])
@pytest.mark.parametrize("variable, places", [
    ("ROCR_VISIBLE_DEVICES", [2]), ("GPU_DEVICE_ORDINAL", [2, 1]), ("CUDA_VISIBLE_DEVICES", [2, 0])])
def test_the_jobs_variable_picks_among_opencls_devices(make_apus, mode, variable, places):
    node = make_apus(mode)
    slot = scattered(node)
    result = node.job(f"{names(slot)} --memory 1G", "env", f"{variable}={names(places)}", *allocate("opencl"))
    assert (result.json, used(node)) == ([len(places), True], [slot[place] for place in places])


def test_opencl_finds_cards_whose_address_is_only_a_domain(make_apus):
    node = make_apus("SPX", bus=0)
    node.job("3,1", *allocate("opencl"))
    assert used(node) == [3, 1]


@pytest.mark.parametrize("api, mode", [("opencl", "SPX"), ("hip", "CPX")])
def test_each_rank_starts_on_its_own_gpu(make_apus, api, mode):
    node = make_apus(mode)
    numbers = scattered(node)[:2]
    ranks = [node.start(*allocate(api), bare=True, env={
        "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_GPUS_ON_NODE": 2, "SLURM_STEP_GPUS": number, "RIG_JOB": number,
        "SLOTGPU_MEMORY": "1G"}) for number in numbers]
    assert [finish(rank).json for rank in ranks] == [[1, True]] * 2
    assert [used(node, str(number)) for number in numbers] == [[number] for number in numbers]


def test_list_gives_each_partition_its_cards_name_and_its_own_indices(make_apus):
    node = make_apus("TPX")
    assert [(gpu["pci"], gpu["name"], gpu["memory_bytes"], gpu["index"]["hip"], gpu["index"]["opencl"])
            for gpu in node.run(WITH_HIP7, MAIN, "list", "--json").json["gpus"]] == [
        (gpu["pci"], "AMD Instinct MI300A", 16 * GIB, number, number) for number, gpu in enumerate(node.gpus)]


def test_htcondor_sees_one_name_for_all_partitions(make_apus):
    assert 'GPUDeviceName="AMD Instinct MI300A"' in make_apus("TPX").tool(
        "condor", "inventory", "-properties", "-not-nested").lines


@on("hip5", *if_exhaustive("hip6"))
def test_an_older_hips_indices_are_right_for_partitions_out_of_order(make_apus, stack):
    node = make_apus("TPX", stack.hip)
    assert [gpu["index"]["hip"] for gpu in node.job("5,4,8", TOOL, "list", "--json").json["gpus"]] == [0, 1, 2]


def test_doctor_names_the_partitions_that_a_variable_leaves(make_apus):
    node = make_apus("TPX")
    seen = doctor(node, inside=(*job("10,4,5"), "env", "ROCR_VISIBLE_DEVICES=2,1", WITH_HIP7)).is_clear()
    assert seen.layers["HIP"] == seen.layers["OpenCL"] == node.pci(5, 4)


@pytest.mark.parametrize("mode", MODES if EXHAUSTIVE else ["TPX", "CPX"])
@pytest.mark.parametrize("has_prolog", [False, True])
def test_slurms_numbers_hold_where_a_cgroup_hides_the_other_partitions(make_apus, mode, has_prolog):
    node = make_apus(mode)
    numbers = sorted(scattered(node)[:2])
    env = {**faults(node, denied=node.files_outside(*numbers)), "SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": names(numbers)}
    if has_prolog:
        (node.etc / "gres.conf").write_text("AutoDetect=rsmi\n")
        (node.etc / "slurm.conf").write_text("")
        printed = node.tool("slurm", "prolog", env={**env, "SLURM_CONF": node.etc / "slurm.conf", "SLURM_JOB_ID": ""})
        env["SLOTGPU_GRES"] = printed.out.split("SLOTGPU_GRES=")[1].splitlines()[0]
    assert node.run("hip-client", "list", bare=True, env=env).listed == node.pci(*numbers)
