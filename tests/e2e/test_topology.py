"""NVML's topology is as bare, within the slot and in its indices."""
import pytest
from simnode import python

TOPOLOGY = python("""
    from gpuapi import *
    library = nvml()
    devices = [nvml_device(library, i) for i in range(out(library.nvmlDeviceGetCount_v2, kind=c_int).value)]
    def indices(function, *arguments):
        count, found = c_uint(), (c_void_p * 8)()
        ok(function(*arguments, byref(count), None))
        ok(function(*arguments, byref(count), found))
        return [[device.value for device in devices].index(device) for device in found[:count.value]]
    show([indices(library.nvmlDeviceGetTopologyNearestGpus, device, 50) for device in devices],
         indices(library.nvmlSystemGetTopologyGpuSet, 0))
""")


@pytest.mark.parametrize("slot", ["3,1", "1,2,0", "3,1 --trace"])
def test_nvml_lists_the_nearest_gpus_as_bare(nvidia, slot):
    cards = [int(card) for card in slot.split()[0].split(",")]
    nearest, near_cpu = nvidia.run(*TOPOLOGY).json

    def in_slot(numbers):
        return [index for index, card in enumerate(cards) if card in numbers]

    assert in_slot(near_cpu) and nvidia.job(slot, *TOPOLOGY).json == [[in_slot(nearest[card]) for card in cards],
                                                                      in_slot(near_cpu)]


def test_nvidia_smi_shows_the_slots_topology(nvidia):
    for index in (0, 1):
        assert nvidia.job("3,1", "nvidia-smi", "topo", "-n", "5", "-i", index).out.split()[-2:] == [
            "device(s):", str(1 - index)]

    def matrix(result):
        return [line.split("\t")[1:] for line in result.lines if line.startswith("GPU")]

    bare = matrix(nvidia.run("nvidia-smi", "topo", "-m"))
    assert matrix(nvidia.job("3,1", "nvidia-smi", "topo", "-m")) == [
        [bare[card][3], bare[card][1], *bare[card][4:]] for card in (3, 1)]
