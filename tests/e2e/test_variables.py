"""A job's own visibility variables pick within its slot, and never reach outside."""
import pytest
from marks import each_pair_once, on, on_each_vendor, on_hip
from simnode import python

AMD_VARIABLES = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]


def listed(node, stack, setting, slot="3,1"):
    return node.job(slot, "env", *setting.split(), stack.client, "list", status=None).listed


@each_pair_once
@on_each_vendor
@pytest.mark.parametrize("export", ["uuids", "indices"])
@pytest.mark.parametrize("value, seen", [("0", [3]), ("1,0", [1, 3]), ("0,1,2,3", [3, 1]), ("2", []), ("-1", [])])
def test_numbers_count_within_the_slot(node, stack, export, value, seen):
    assert listed(node, stack, f"CUDA_VISIBLE_DEVICES={value}", f"3,1 --export {export}") == node.pci(*seen)


@on_hip
@pytest.mark.parametrize("variable", AMD_VARIABLES)
def test_each_variable_orders_hips_view(node, stack, variable):
    assert listed(node, stack, f"{variable}=1,0") == node.pci(1, 3)


@on_hip
def test_hips_variable_stacks_on_rocrs(node, stack):
    assert listed(node, stack, "ROCR_VISIBLE_DEVICES=2,0 HIP_VISIBLE_DEVICES=0", "3,1,0") == node.pci(0)


@on_each_vendor
def test_a_uuid_picks_only_inside_the_slot(node, stack):
    variable = "CUDA_VISIBLE_DEVICES" if stack.vendor == "nvidia" else "ROCR_VISIBLE_DEVICES"
    assert listed(node, stack, f"{variable}={node.uuid(1)}") == node.pci(1)
    assert listed(node, stack, f"{variable}={node.uuid(0)}") == []


@on_each_vendor
def test_unsetting_every_variable_leaves_the_slot(node, stack):
    assert listed(node, stack, " ".join(f"-u {name}" for name in AMD_VARIABLES)) == node.pci(3, 1)


@on("hip6", "driver")
def test_a_value_set_after_the_library_loaded_counts(node, stack):
    load, ask = ("hip()", "hip_addresses(hip())") if stack.vendor == "amd" else \
        ("ctypes.CDLL('libcuda.so.1')", "cuda_addresses(cuda())")
    assert node.job("3,1", *python(f"""
        import os
        from gpuapi import *
        {load}
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        show({ask})
    """)).json == node.pci(1)


@on("driver")
def test_libcuda_still_refuses_a_duplicate(node, stack):
    result = node.job("3,1", "env", "CUDA_VISIBLE_DEVICES=0,0", stack.client, "list", status=1)
    assert result.lines[-1] == "error 101"


def exported(node, slot, **options):
    lines = node.job(slot, "env", **options).lines
    return dict(line.split("=", 1) for line in lines if line.split("=")[0] in AMD_VARIABLES)


def test_nvidia_gets_numbers_only_where_they_are_safe(nvidia):
    assert exported(nvidia, "0,1") == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert exported(nvidia, "3,1") == {"CUDA_VISIBLE_DEVICES": f"{nvidia.uuid(3)},{nvidia.uuid(1)}"}
    assert exported(nvidia, "3,1 --export indices") == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert exported(nvidia, "none") == {"CUDA_VISIBLE_DEVICES": "-1"}


def test_amd_gets_uuids_for_rocr_and_numbers_for_frameworks(amd):
    assert exported(amd, "3,1") == {"ROCR_VISIBLE_DEVICES": f"{amd.uuid(3)},{amd.uuid(1)}",
                                    "CUDA_VISIBLE_DEVICES": "0,1"}


def test_an_images_own_choice_survives_entry(amd):
    assert amd.job("3,2,1,0", "hip-client", "list", env={"HIP_VISIBLE_DEVICES": "0,1"}).listed == amd.pci(3, 2)


def test_inherited_host_numbers_are_replaced(nvidia):
    assert nvidia.job("2,3", "cu-client", "list", env={"CUDA_VISIBLE_DEVICES": "2,3"}).listed == nvidia.pci(2, 3)
