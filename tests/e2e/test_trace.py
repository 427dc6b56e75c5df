"""run --trace and SLOTGPU_TRACE."""
import re
import shutil

import pytest
from marks import as_root, on
from simnode import CACHE, POCL, TOOL, python


def traced(text):
    return re.findall(r"^slotgpu trace \S+\[\d+\]: (.*)$", text, re.M)


def test_a_cuda_jobs_whole_enumeration(nvidia):
    lines = traced(nvidia.tool("run", "--trace", "--", "sh", "-c", "CUDA_VISIBLE_DEVICES=1 cu-client list", env={
        "_CONDOR_AssignedGPUs": "CUDA3,CUDA1", "CUDA_VISIBLE_DEVICES": "CUDA3,CUDA1"}).err)
    assert any(re.fullmatch(r"loaded libcuda.so.1 from /.*/cuda-compat/libcuda.so.1", line) for line in lines)
    expected = [
        f"_CONDOR_AssignedGPUs=CUDA3,CUDA1 gives the GPUs: {', '.join(nvidia.pci(3, 1))}",
        'CUDA_VISIBLE_DEVICES held "CUDA3,CUDA1" and becomes "0,1"',
        f'the runtime reads CUDA_VISIBLE_DEVICES, which holds "1", and gets "{nvidia.uuid(1)}"',
        f"open /dev/nvidia{nvidia.gpus[1]['minor']}: ok",
        f"open /dev/nvidia{nvidia.gpus[0]['minor']}: denied, as it is not in the slot",
        "cuInit(0): ok", "cuDeviceGetCount(): ok, count 1", f"cuDeviceGetPCIBusId(0): ok, {nvidia.gpus[1]['pci']}"]
    assert [line for line in expected if line.lower() not in map(str.lower, lines)] == []


def test_with_no_slot_nothing_changes(node, stack):
    env = {"CUDA_VISIBLE_DEVICES": "2,0"}
    plain, result = node.run(stack.client, "list", env=env), node.tool("run", "--trace", stack.client, "list", env=env)
    assert result.out == plain.out and len(result.listed) == 2
    assert any(re.search(r"(GetDeviceCount|DeviceGetCount)\(\): ok, count 2", line) for line in traced(result.err))
    assert any('CUDA_VISIBLE_DEVICES' in line and '"2,0"' in line for line in traced(result.err))
    assert node.records() == [] and "SLOTGPU_MARKER" not in node.tool("run", "--trace", "env").out


@on("hip5", "hip6")
def test_a_broken_amd_node_shows_the_file_that_is_missing(node, stack):
    result = node.run("hip-client", "list", bare=True, env={"SLOTGPU_TRACE": 1}, without=["/dev/kfd"], status=1)
    assert {"open /dev/kfd: No such file or directory", "hipGetDeviceCount(): error 100"} <= set(traced(result.err))


@as_root
def test_a_file_that_the_system_denies_is_not_blamed_on_the_slot(amd):
    (amd.directory / f"fs/dev/dri/renderD{amd.gpus[1]['minor']}").chmod(0o600)
    result = amd.tool("run", "--trace", "hip-client", "list", user=1234, status=None)
    assert f"open /dev/dri/renderD{amd.gpus[1]['minor']}: Permission denied" in traced(result.err)


def test_a_bare_preload_traces_its_entry_and_its_children_into_a_file(nvidia):
    log = nvidia.directory / "trace"
    result = nvidia.run("sh", "-c", "nvidia-smi -L; cu-client set 5", bare=True, status=1,
                        env={"SLOTGPU_GPUS": 2, "SLOTGPU_TRACE": log})
    lines = traced(log.read_text())
    assert traced(result.err) == [] and f"SLOTGPU_GPUS=2 gives the GPUs: {nvidia.gpus[2]['pci']}" in lines
    assert "cuDeviceGet(5): error 101" in lines and any(line.startswith("loaded libnvidia-ml") for line in lines)


@pytest.mark.needs("opencl")
def test_opencl_and_a_relative_file(host):
    host.tool("run", "--trace=log", "--gpus", "opencl:pocl:1", "--", "env", "-C", "/",
              TOOL.parent / "tests/bin/cl-client", "list", env=POCL)
    lines = traced((host.directory / "log").read_text())
    assert any(re.fullmatch(r"clGetDeviceIDs\(-?\d+\): ok, count 1", line) for line in lines), lines


def test_a_program_without_a_gpu_says_nothing_and_a_bad_file_is_refused(host):
    assert host.run("sh", "-c", "ls", bare=True, env={"SLOTGPU_TRACE": 1}).err == ""
    assert "cannot write the trace to" in host.tool("run", "--trace=/nowhere/log", "true", status=125).err


def test_a_second_copy_of_libcuda_does_no_harm_without_a_slot(nvidia):
    copy = shutil.copy(CACHE / "cuda/cuda-compat/libcuda.so.1", nvidia.directory / "copy.so")
    result = nvidia.tool("run", "--trace", *python(f"""
        import ctypes
        first, second = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("{copy}")
        print(first.cuInit(0))"""))
    assert (result.out, result.messages) == ("0\n", []) and f"loaded libcuda.so.1 from {copy}" in traced(result.err)
