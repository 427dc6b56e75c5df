"""`slotgpu list`."""
import pytest
from marks import timed
from simnode import GIB, POCL, STANDIN_MIG, STANDIN_OPENCL, TOOL


@pytest.mark.needs("opencl")
def test_every_name_of_each_gpu_is_listed(make_node):
    node = make_node(amd=4, nvidia=4)
    rows = {line.split("\t")[1]: row for row, line in
            enumerate((node.directory / "gpus.tsv").read_text().splitlines()[1:])}
    listed = node.tool("list", "--json", env=STANDIN_OPENCL).json["gpus"]
    assert len(listed) == 8
    for number, (gpu, true) in enumerate(zip(listed, node.gpus)):
        index, is_amd = int(true["index"]), true["vendor"] == "amd"
        assert gpu == {
            "number": number, "node_number": number, "id": true["pci"], "vendor": true["vendor"], "pci": true["pci"],
            "name": "Simulated MI210" if is_amd else "Simulated H100", "memory_bytes": 16 * GIB,
            "uuid": true["uuid"], "numa_node": int(true["numa"]),
            "device_file": ("/dev/dri/renderD" if is_amd else "/dev/nvidia") + true["minor"],
            "index": {"cuda": None if is_amd else index, "nvml": None if is_amd else index,
                      "hip": index if is_amd else None, "opencl": rows[true["pci"]]}}


def test_the_table_has_a_row_for_each_gpu(amd):
    heading, *rows = amd.tool("list").lines
    assert heading.split() == "GPU MODEL MEMORY PCI UUID DEVICE NUMA CUDA NVML HIP OPENCL".split()
    assert [row.split()[5] for row in rows] == amd.pci(0, 1, 2, 3)


def test_inside_a_job_it_lists_the_jobs_gpus(nvidia):
    listed = nvidia.job("3,1", TOOL, "list", "--json").json
    assert listed["in_job"]
    assert [(gpu["number"], gpu["pci"], gpu["index"]["cuda"]) for gpu in listed["gpus"]] == [
        (0, nvidia.gpus[3]["pci"], 0), (1, nvidia.gpus[1]["pci"], 1)]


@timed
@pytest.mark.parametrize("fault, words", [("crash", "crashed"), ("hang", "did not answer")])
def test_a_broken_driver_cannot_crash_or_hang_it(nvidia, fault, words):
    result = nvidia.tool("list", "--json", env={**STANDIN_MIG, "STANDIN_FAULT": fault, "SLOTGPU_PROBE_TIMEOUT": 2})
    assert [gpu["pci"] for gpu in result.json["gpus"][:4]] == nvidia.pci(0, 1, 2, 3)
    assert words in result.messages[0]


def test_mig_instances_are_listed_with_their_parents(nvidia):
    gpus = nvidia.tool("list", "--json", env=STANDIN_MIG).json["gpus"]
    assert [gpu["pci"] for gpu in gpus if gpu["id"].startswith("MIG-")] == nvidia.pci(0, 0, 0, 1, 1, 1)


@pytest.mark.needs("opencl")
def test_a_node_without_a_gpu_says_so_and_offers_opencls_devices(make_node):
    result = make_node().tool("list", env=POCL)
    assert result.messages == ["this node has no GPU, but a slot can name these OpenCL devices"]
    assert "opencl:pocl:2" in result.lines[3]
